# Every night: were the lists that we made a week ago any good, and may the candidate replace the champion?
# A scheduler gives the date with --as-of, so this one file serves each night and each backfill.
name: homepage

columns: {user: customer_id, item: sku, timestamp: ordered_at}  # for every input that has such a column

split:
  events:
    data: prod.shop.order_lines  # a catalog table; a Delta table is read at one version
    where: quantity > 0
  cut: "{as_of-7d}"
  end: "{as_of}"  # refused if the log stops more than a day before this

recs:
  champion:
    data: prod.recsys.champion_lists
    where: made_on = '{as_of-7d}'
  candidate: /data/candidate/{as_of-7d:%Y/%m/%d}
baselines: [popular, buy_again]
control: champion
exclude: {popular: 5}  # what people buy anyway

segments: prod.shop.customers
segment_by: [country, history]

k: [1..30, 10]  # sweep 1 to 30; show k = 10, and store its per-user rows
metrics: [ndcg, map, recall, coverage, novelty, fill_rate, commonest_list_share]

gate:  # anything but a pass exits with 3, after the results are stored
  - {metric: ndcg@10, max_drop: 1%}
  - {metric: ndcg@10, max_drop: 10%, segments: [country], min_users: 500}
  - {metric: ndcg@10, max_drop: 10%, against: previous}  # from the mean of the last 28 accepted runs
  - {metric: ndcg@10, at_least: 0.05}                    # that mean would follow a slow decline; a floor does not
  - {metric: coverage@10, at_least: 0.2}

output: prod.recsys_eval  # a catalog schema, or a path
reuse: true               # a retry returns the stored result and exit status
