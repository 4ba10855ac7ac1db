"""Two flaws of machine code for Hopper, found in Triton's listing of it, without a GPU."""

import re

_INSTRUCTION = re.compile(r"\t(?:@\S+ )?(\S+) ([^;\n]*);")
_RESULT = re.compile(r"(?:U?P\w, )?UR(\d+),")


def unset_registers(sass):
    """The uniform registers that are read before any line has written them.

    That is the miscompile which WARP_GROUP avoids: an operand's address is built from such a register. What
    it holds is left over, so a test on a GPU may well pass.
    """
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


def serialised(sass):
    """Whether each step of each product is awaited, as when the assembler is short of registers."""
    steps = [operands for name, operands in _INSTRUCTION.findall(sass) if name.startswith("HGMMA")]
    return bool(steps) and all("gsb0" in operands for operands in steps)
