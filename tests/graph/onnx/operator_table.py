"""Writes docs/operator-table.md from the outcomes of the backend suite."""

import collections
import re

import onnx

from tests.graph.onnx.suite import PASSED, RELEASE

HEADER = """\
# Operator table

`cpu` passes {passed:,} of the {total:,} cases in the backend suite of onnx {release}, {share:.1%}:
the node, simple, pytorch-converted and pytorch-operator cases. It refuses {refused}, and differs
from the stored outputs of {differs}, which are random, badly rounded or since corrected.
[`tests/graph/onnx/not_passed.txt`](../tests/graph/onnx/not_passed.txt) has the cause for each.
A test [generates](contributing.md#onnxs-backend-suite) this page.

The opsets are those in which ONNX defined or changed the operator. A case counts for each operator
in its graph, and an expanded function for the function.

| Operator | Opsets | Imported | Passed | Refused | Differs |
|---|---|---|---:|---:|---:|
"""


def qualified(domain, name):
    return f"{domain}.{name}" if domain else name


def page(cases, outcomes, imported):
    by_name = {case.name: case for case in cases}
    totals = collections.Counter()
    counts = collections.defaultdict(collections.Counter)
    for case in cases:
        kind = outcomes[case.name].partition(":")[0]
        totals[kind] += 1
        source = by_name.get(re.sub(r"_expanded(_ver\d+)?$", "", case.name), case)
        for name in {qualified(node.domain, node.op_type) for node in source.model.graph.node}:
            counts[name][kind] += 1
    opsets = collections.defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        name = qualified(schema.domain, schema.name)
        if not schema.domain or name in counts:
            opsets[name].append(schema.since_version)
    text = HEADER.format(
        passed=totals[PASSED],
        refused=totals["refused"],
        differs=totals["differs"],
        total=len(cases),
        share=totals[PASSED] / len(cases),
        release=RELEASE,
    )
    for name, versions in sorted(opsets.items()):
        cells = [f"`{name}`", ", ".join(map(str, sorted(versions)))]
        cells.append("yes" if name in imported else "no")
        cells += [str(counts[name][kind] or "") for kind in [PASSED, "refused", "differs"]]
        text += f"| {' | '.join(cells)} |\n"
    return text
