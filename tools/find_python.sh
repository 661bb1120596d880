#!/bin/sh
# Print the path of the first installed Python among the given versions: find_python.sh 3.14 3.13
for version in "$@"; do
    for command in "python$version" python3; do
        # PYENV_VERSION makes a pyenv shim select this version. Other interpreters ignore it.
        PYENV_VERSION=$version "$command" -c "
import sys
if sys.version.startswith('$version.'):
    print(sys.executable)
else:
    sys.exit(1)" 2>/dev/null && exit 0
    done
done
cat >&2 <<MESSAGE
No supported Python found (supported: $*). Install one, for example with one of these:
    sudo apt install python$1 python$1-venv
    uv python install $1
    pyenv install $1
MESSAGE
exit 1
