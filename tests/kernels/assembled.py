"""Finds the miscompile that WARP_GROUP avoids, without a GPU.

The assembler builds the shared-memory address of a product's operand from a uniform register that it never
set. What happens then depends on the kernel that ran before, so a test on a GPU may well pass.
"""

import re

_INSTRUCTION = re.compile(r"\t(?:@\S+ )?(\S+) ([^;\n]*);")
_RESULT = re.compile(r"(?:U?P\w, )?UR(\d+),")


def unset_registers(sass):
    """The uniform registers that Triton's listing of a kernel reads before any line has written them."""
    written, unset = set(), set()
    for name, operands in _INSTRUCTION.findall(sass):
        result = _RESULT.match(operands)
        read = {int(n) for n in re.findall(r"UR(\d+)", operands[result.end() if result else 0 :])}
        if name.startswith("HGMMA"):  # two registers for each operand, of which the left may need none
            first = 0 if operands.split(", ")[1].startswith("gdesc") else 2
            read = {n + i for n in read for i in range(first, 4)}
        unset |= read - written
        if result:
            written |= {int(result[1]), int(result[1]) + bool(re.search(r"\.64|\.WIDE", name))}
    return unset
