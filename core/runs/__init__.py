"""What all experiments share. The names here load without torch; `device.py` needs it."""

from .errors import Advice, InputError, MechanismName, OptionName, brief, first_line, out_of_memory
from .options import Config, Option, option
from .progress import Progress, Steps, Working, relay
from .result import Result, Row, damaged
