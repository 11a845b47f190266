# The sparkrec demo, on generated data. Change it, and run it with `sparkrec run`.
name: demo
as_of: 2026-09-01

split:
  events: 'FOLDER/data/ratings'
  cut: "{as_of-14d}"
  end: "{as_of}"
threshold: 3

recs:
  champion: 'FOLDER/data/champion'
  candidate: 'FOLDER/data/candidate'
baselines: [popular]
control: champion
exclude: {seen: true}

items: 'FOLDER/data/items'
segments: 'FOLDER/data/users'
segment_by: [country, history]

k: [1..20, 10]
metrics: [ndcg, map, recall, precision, f1, coverage, novelty, diversity, serendipity, rmse, auc]
score_threshold: 4

gate:
  - {metric: ndcg@10, max_drop: 1%}
  - {metric: ndcg@10, at_least: 0.05, segments: [country]}

impact:
  events: 'FOLDER/data/clicks'
  launch: 2026-08-04
  before: 28d
  costs: {setup: 5000, per_day: 40, margin: 0.3}
  gate:
    - {metric: revenue_per_user, max_drop: 1%}

output: 'FOLDER/tables'
report: 'FOLDER/report.html'
replace: true
