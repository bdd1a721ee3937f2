"""Print docs/operators.md from the tables that the compilers read."""

import textwrap

from docstore.language.accumulators import OF_GROUPS
from docstore.language.expressions import FAMILIES
from docstore.language.stages import OUTPUT_STAGES, STAGES
from docstore.language.stages.windows import OVER_A_WINDOW, WITHOUT_A_WINDOW
from docstore.language.updates import UPDATE_OPERATORS

SECTIONS = {
    "Update operators": UPDATE_OPERATORS,
    "Stages": [*STAGES, *OUTPUT_STAGES],
    "Accumulators": OF_GROUPS,
    "Window functions, beside the accumulators (but `$accumulator`)": OVER_A_WINDOW
    | WITHOUT_A_WINDOW,
    **{f"Expressions: {family}": names for family, names in FAMILIES.items()},
}

print(
    "# Operators\n\n"
    "Each means what it does in MongoDB 8.0. `scripts/operators.py` writes this page."
)
for title, names in SECTIONS.items():
    print(f"\n## {title}\n\n{textwrap.fill(', '.join(f'`{name}`' for name in sorted(names)), 100)}")
