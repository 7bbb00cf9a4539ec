"""Races Nybble against XLA:CPU on programs that use scientific libraries, and checks the results.

Under `taskset -c 0`, both have one core.
"""

from bench_programs import main
from libraries import LIBRARY_PROGRAMS

if __name__ == "__main__":
    main(LIBRARY_PROGRAMS, __doc__)
