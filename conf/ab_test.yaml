# What an A/B test did for clicks and sales, and when the recommender will have paid for itself.
name: carousel-test

impact:
  events:
    data: events.parquet
    columns: {event: action, recommended: placement, arm: bucket}
  event_names:  # the log's own names for each kind of event
    impression: shown
    click: tap
    interest: [zoom, read_reviews, wish]
    purchase: bought
    return: sent_back
  recommended_values: [carousel, also_bought]  # the placements that are recommendations
  control_arm: old
  arm_shares: {old: 0.9, new: 0.1}  # as designed; with other sizes, no effect is claimed
  start: 2026-06-01  # optional: only events from here on count,
  end: 2026-06-29    # and only those before this
  costs: {setup: 40000, per_day: 150, margin: 0.25}
  before: 14d  # narrower intervals, from what each user did before entering
  cap: 0.99    # and from cutting the largest spenders' totals
  planned_users: 200000  # until `end`, the intervals allow for looking every night
  gate:
    - {metric: revenue_per_user, max_drop: 1%}

report: ab_test.html
