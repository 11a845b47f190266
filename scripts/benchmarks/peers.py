"""Times sparkrec beside other evaluators, and checks that all find the same means."""

import math
import subprocess
import sys
from functools import partial

from scripts.benchmarks.contenders import CONTENDERS, ours
from scripts.benchmarks.timing import arguments, race, session, show
from scripts.benchmarks.workload import METRICS, Workload

SHAPES = ("ranks", "rows", "text", "sparse", "sparse_ranks", "shuffled", "arrays")
# Recommenders relies on collect_list to keep its order, which Spark does not do for about one user in each task.
_MISORDERED_LISTS = 10


def in_a_new_process(name: str, data: Workload, cutoffs: list[int]) -> dict[tuple[str, int], float]:
    """Runs one contender once, with the start of Spark. Its means stay in that process."""
    imports = "from pathlib import *; from scripts.benchmarks.peers import *"
    call = f"CONTENDERS[{name!r}](session('8g'), {data!r}, METRICS, {cutoffs})"
    subprocess.run([sys.executable, "-c", f"{imports}; {call}"], check=True, capture_output=True)
    return {}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--against", nargs="*", choices=list(CONTENDERS), default=["by_hand", "mllib"])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES[:5])
    parser.add_argument("--k", nargs="+", type=int, default=[10])
    parser.add_argument("--format", choices=["parquet", "delta"], default="parquet")
    parser.add_argument("--new-process", action="store_true", help="start Spark anew for each run")
    args = parser.parse_args()
    spark, cutoffs = session("8g", kind=args.session), args.k
    for shape in args.shapes:
        data = Workload(args.data, args.users, shape=shape, format=args.format).write(spark)
        names = ["sparkrec", *(name for name in args.against if shape != "arrays" or "by_hand" not in name)]
        runs = {name: partial(CONTENDERS[name], spark, data, METRICS, cutoffs) for name in names}
        if args.new_process:
            runs = {name: partial(in_a_new_process, name, data, cutoffs) for name in names}
        seconds, values = race(runs, args.rounds)
        show(f"{shape} at k = {cutoffs}: {args.users:,} users on Spark {spark.version}", seconds, "sparkrec")
        if "rectools" in names:
            values["sparkrec"] |= ours(spark, data, ["map_trec"], cutoffs)
        for name, means in values.items():
            allowed = _MISORDERED_LISTS / args.users if name == "recommenders" else 1e-9
            for figure, mean in means.items():
                if not math.isclose(mean, values["sparkrec"][figure], abs_tol=allowed):
                    raise SystemExit(f"{name} finds {mean} for {figure}, and sparkrec {values['sparkrec'][figure]}.")


if __name__ == "__main__":
    main()
