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
  - Tutorial notebook: tutorial.ipynb
  - Data: [sources.md, inputs.md, requests.md, splits.md, baselines.md]
  - Figures: [who-counts.md, metrics.md, other-libraries.md, deciding.md, click-logs.md, ab-tests.md, business.md, off-policy.md]
  - Over time: [monitoring.md, over-time.md, backtests.md, inspecting.md]
  - Running: [job-files.md, training.md, tables.md, queries.md, deploying.md, performance.md]
  - reference.md
  - Project: [architecture.md, CONTRIBUTING.md, CHANGELOG.md]
