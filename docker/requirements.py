"""Print the requirements in ./pyproject.toml.

The first argument lists the extras to add, and the second the packages to leave out. Both are
separated by commas.
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
requirements = project["dependencies"]
for extra in sys.argv[1].split(","):
    requirements += project["optional-dependencies"][extra]
left_out = ",".join(sys.argv[2:]).split(",")
print(*(each for each in requirements if re.split(r"[\[<=>]", each)[0] not in left_out), sep="\n")
