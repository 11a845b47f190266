"""A tiny job with an input of each kind, written without Spark, and the manual's commands that run it."""

import math
import re
import shlex

import pyarrow
import pyarrow.parquet
from deltalake import write_deltalake

from tests.support import ROOT, code_blocks

USERS = [f"u{i}" for i in range(40)]
# Half of the users buy a and half b. The champion shows a and then b, and the candidate only b.
NDCG = {"champion": (1 + 1 / math.log2(3)) / 2, "candidate": 0.5}
PASSING, FAILING = 0.1, 0.99


def write_inputs(folder):
    def lists(*items):
        return pyarrow.table({"user_id": USERS, "items": [items] * len(USERS)})

    folder.mkdir()
    bought = "".join(f"{user},{'ab'[i % 2]}\n" for i, user in enumerate(USERS))
    # Spark would take this name for a pattern.
    (folder / "purchases[1].csv").write_text(f"user_id,item_id\n{bought}")
    pyarrow.parquet.write_table(lists("a", "b"), folder / "champion.parquet")
    write_deltalake(folder / "candidate", lists("b"))
    return folder


def job(inputs, floor, **more):
    """`inputs` is where Spark finds that folder, and `floor` the NDCG that the gate asks of the champion."""
    return {
        "name": "homepage",
        "recs": {"champion": f"{inputs}/champion.parquet", "candidate": f"{inputs}/candidate"},
        "truth": f"{inputs}/purchases[1].csv",
        "metrics": ["ndcg"],
        "gate": [{"model": "champion", "metric": "ndcg", "at_least": floor}],
    } | more


def documented_command(start):
    """The words of the one command in the manual's page on deploying that starts so."""
    [command] = [block for block in code_blocks("docs/deploying.md", "sh") if block.startswith(start)]
    return shlex.split(command.replace("\\\n", " "))


def documented_submit(master):
    """The arguments of the manual's spark-submit, with other flags in place of its --master."""
    _, flag, _, *rest = documented_command("spark-submit")
    assert flag == "--master"
    return [*master, *rest]


def documented_yarn_flags():
    return re.search(r"^\| YARN \| `(.*?)`", (ROOT / "docs/deploying.md").read_text("utf-8"), re.MULTILINE)[1].split()
