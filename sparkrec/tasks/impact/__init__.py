"""From a log of impressions, clicks and purchases to rates, effects and a break-even date."""
