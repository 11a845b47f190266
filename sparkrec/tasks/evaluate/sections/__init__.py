"""What an evaluation shows in a report. A backtest shows the same of its pooled folds."""
