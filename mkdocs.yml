site_name: sparkrec
site_dir: build/manual
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
hooks: [scripts/manual_hooks.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Guides: [choosing.md, gating.md, monitoring.md, ab-tests.md, score-moved.md]
  - Your data: [sources.md, inputs.md, requests.md, splits.md, baselines.md]
  - Scores and verdicts: [metrics.md, other-libraries.md, who-counts.md, deciding.md, over-time.md, inspecting.md]
  - Other ways to measure: [money.md, stages.md, baskets.md, backtests.md, click-logs.md, off-policy.md, business.md]
  - Running it: [job-files.md, reference.md, training.md, Tutorial notebook: tutorial.ipynb, deploying.md, performance.md]
  - Stored results: [tables.md, queries.md]
  - Project: [architecture.md, CONTRIBUTING.md, CHANGELOG.md]
