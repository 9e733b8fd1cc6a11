"""python -m fedqv"""

import sys

from fedqv.cli import main

if __name__ == "__main__":
    sys.exit(main())
