"""`python -m trainmark` is the `trainmark` command."""

import os
import sys

from ._command import find_program

program = str(find_program())
os.execv(program, [program, *sys.argv[1:]])
