"""camn's REST service and command line."""

from camn import alias_modules
from camn_service.moved import MOVED

alias_modules(MOVED)
