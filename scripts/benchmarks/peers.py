"""Times sparkrec beside other evaluators, and checks that all find the same means."""

import math
from functools import partial

from scripts.benchmarks.contenders import CONTENDERS, ours
from scripts.benchmarks.timing import arguments, race, session, show
from scripts.benchmarks.workload import CUTOFFS, METRICS, Workload

SHAPES = ("rows", "arrays", "text", "sparse", "shuffled", "ranks", "single")
# Recommenders relies on collect_list to keep its order, which Spark does not do for about one user in each task.
_MISORDERED_LISTS = 10


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--against", nargs="*", choices=list(CONTENDERS), default=["mllib", "floor"])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES, help="single is ndcg@10 alone")
    args = parser.parse_args()
    spark = session("8g", kind=args.session)
    for shape in args.shapes:
        data = Workload(args.data, args.users, shape=shape.replace("single", "rows")).write(spark)
        metrics, cutoffs = (("ndcg",), (10,)) if shape == "single" else (METRICS, CUTOFFS)
        names = ["sparkrec", *(name for name in args.against if (name, shape) != ("floor", "arrays"))]
        runs = {name: partial(CONTENDERS[name], spark, data, metrics, cutoffs) for name in names}
        seconds, values = race(runs, args.rounds)
        show(f"{shape}: {args.users:,} users on Spark {spark.version}", seconds, "sparkrec")
        if "rectools" in names:
            values["sparkrec"] |= ours(spark, data, ["map_trec"], cutoffs)
        for name, means in values.items():
            allowed = _MISORDERED_LISTS / args.users if name == "recommenders" else 1e-9
            for figure, mean in means.items():
                if not math.isclose(mean, values["sparkrec"][figure], abs_tol=allowed):
                    raise SystemExit(f"{name} finds {mean} for {figure}, and sparkrec {values['sparkrec'][figure]}.")


if __name__ == "__main__":
    main()
