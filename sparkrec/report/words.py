"""The words of a report that are no metric's name, for a reader who is new to them."""

WORDS = {
    "gate": "The job's rules for shipping. A rule passes only if chance cannot explain the pass.",
    "control": "The model that the others are compared with, usually the one that is live.",
    "baseline": "An obvious way to recommend, such as the most popular items. A model should beat it.",
    "truth": "What the users really chose in the time of the test. Those items are called relevant.",
    "hit": "A recommended item that the user really chose.",
    "k": "How many items from the top of each list are scored: @10 means the top 10.",
    "lift": "The difference from the control, as a share of the control's value.",
    "95% interval": "The range in which the true value very probably lies. ± gives its half.",
    "p": "The chance of so large a difference if the two were really equal. Under 0.05, a difference counts as real.",
    "noise": "A difference that chance could explain.",
    "segment": "A group of users, such as those of one country.",
    "request": "One list that was served, such as for one page view. A user can have many.",
    "pair": "One user and one item, for which a model gives a score or a predicted rating.",
    "train": "The earlier events, which the models could learn from.",
    "arm": "One group of an A/B test. Users are put into the arms by chance.",
    "observational": "Seen in the log without an A/B test, so something else may be the cause.",
}
