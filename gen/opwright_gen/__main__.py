import os
import sys

if __name__ == "__main__":
    # CMake runs this folder by its path, which puts the folder itself first on sys.path.
    if not __package__:
        sys.path[0] = os.path.dirname(os.path.abspath(sys.path[0]))
    from opwright_gen.cli import main

    sys.exit(main())
