# How good were the lists that the site served yesterday? Each page view is one request with a list of its own.
name: served-lists

recs:
  live:
    data: prod.recsys.served  # user_id, request_id, timestamp, items, page
    where: day = '{as_of-1d}'
truth:
  data: prod.shop.clicks  # user_id, item_id, timestamp
  where: day >= '{as_of-1d}'  # past midnight too, so that the last windows have ended
window: 30m  # a click counts for each list that its user was served in the 30 minutes before

train:
  data: prod.shop.clicks
  where: day < '{as_of-1d}'
baselines: [popular]  # served to every request
control: popular
segment_by: [page]  # a column of the served log

k: 5
metrics:
  - ndcg
  - hit_rate
  - name: top_click  # a metric of your own
    meaning: The share of lists whose first item was clicked.
    per_hit: if(position = 1, 1, 0)
    per_user: "{total}"
    bounds: [0, 1]

output: prod.recsys_eval
report: served-lists.html
