# Every night, before the lists are served: are they fit to be? This needs no truth.
name: homepage_lists
monitor: true

recs:
  homepage: /data/lists/dt={as_of}
earlier: prod.recsys.served_lists   # the lists that these would replace, for churn
population: prod.shop.active_users  # each of them should have a list
items:
  data: prod.shop.products
  where: in_stock

gate:  # anything but a pass exits with 3, after the results are stored
  - {metric: fill_rate@10, at_least: 98%}
  - {metric: unknown_item_share@10, at_most: 1%}
  - {metric: commonest_list_share@10, at_most: 10%}
  - {metric: churn@10, at_most: 80%}
  - {metric: provider_coverage@10, max_drop: 20%, against: previous}
  - {metric: exposure_share@10, at_least: 10%, item_group: [seller_size, small]}
  - {metric: exposure_share@10, max_drop: 50%, against: previous, item_group: [seller_size, small]}

output: prod.recsys_eval
replace: true  # a second try checks the lists as they are then, since they may have been made anew
