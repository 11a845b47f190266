"""The ranking metrics in plain Python, straight from their definitions."""

import math


def by_score(scored):
    """A slot without an item is None. It loses a tie, and is dropped at the end of the list."""
    usable = [(score, "" if item is None else str(item)) for item, score in scored if score is not None]
    ranked = [item or None for _, item in sorted((each for each in usable if not math.isnan(each[0])), reverse=True)]
    while ranked and ranked[-1] is None:
        ranked.pop()
    return ranked


def relevant_grades(graded):
    best = {}
    for item, grade in graded:
        best[str(item)] = max(grade, best.get(str(item), -math.inf))
    return {item: grade for item, grade in best.items() if grade > 0}


def user_scores(ranked, grades, k):
    """By the per-user column's name."""
    top, r = ranked[:k], len(grades)
    positions = [i for i, item in enumerate(top, 1) if item in grades and item not in top[: i - 1]]
    h = len(positions)

    def hits_at(n):
        return sum(position <= n for position in positions)

    def ndcg(gain):
        best = sorted(grades.values(), reverse=True)[:k]
        ideal = sum(gain(grade) / math.log2(i + 1) for i, grade in enumerate(best, 1))
        return sum(gain(grades[top[i - 1]]) / math.log2(i + 1) for i in positions) / ideal

    precisions = sum(hits_at(i) / i for i in positions)
    return {
        "n_relevant": r,
        "n_recommended": len(top),
        "hits": h,
        "precision": h / k,
        "precision_listed": h / len(top) if top else 0,
        "recall": h / r,
        "recall_capped": h / min(k, r),
        "f1": 2 * h / (k + r),
        "jaccard": h / (len((set(top) | set(grades)) - {None}) + top.count(None)),
        "ap": precisions / min(k, r),
        "ap_trec": precisions / r,
        "ndcg": ndcg(lambda grade: grade),
        "ndcg_exp": ndcg(lambda grade: 2**grade - 1),
        "ndcg_binary": ndcg(lambda grade: 1),
        "r_precision": hits_at(r) / r,
        "rbp": 0.2 * sum(0.8 ** (i - 1) for i in positions),
        "mrr": 1 / positions[0] if positions else 0,
        "hit_rate": float(h > 0),
        "mar": sum(hits_at(i) / r for i in range(1, k + 1)) / k,
        "maf1": sum(2 * hits_at(i) / (i + r) for i in range(1, k + 1)) / k,
    }
