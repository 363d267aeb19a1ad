import llvmlite.binding as llvm
import pytest

from occ.backend.llvm_text import to_llvm22


@pytest.mark.parametrize(
    ("kind", "new", "old"),
    [
        ("float", "f0x40490FDB", "0x400921FB60000000"),
        ("float", "f0x00000001", "0x36A0000000000000"),
        ("float", "1.000000e-01", "0x3FB99999A0000000"),
        ("float", "-0.000000e+00", "0x8000000000000000"),
        ("float", "+inf", "0x7FF0000000000000"),
        ("float", "-qnan", "0xFFF8000000000000"),
        ("float", "+nan(0x1)", "0x7FF8000020000000"),
        ("float", "+snan(0x1)", "0x7FF0000020000000"),
        ("double", "f0x400921FB54442D18", "0x400921FB54442D18"),
        ("double", "-inf", "0xFFF0000000000000"),
        ("half", "9.997550e-02", "0xH2E66"),
        ("half", "+qnan", "0xH7E00"),
        ("bfloat", "1.000980e-01", "0xR3DCD"),
        ("bfloat", "f0x4049", "0xR4049"),
        ("bfloat", "-inf", "0xRFF80"),
    ],
)
def test_float_literals(kind, new, old):
    module = """
@"a double 1.5" = constant <2 x {0}> splat ({0} {1})
define {0} @f({0} %double) {{
entry:
  %half = fadd {0} %double, {1}
  br label %next
next:
  %"a half 0.1" = phi {0} [ {1}, %entry ]
  ret {0} {1}
}}"""
    assert to_llvm22(module.format(kind, new)) == module.format(kind, old)
    assert to_llvm22(module.format(kind, old)) == module.format(kind, old)
    llvm.parse_assembly(module.format(kind, old)).verify()


@pytest.mark.parametrize(
    ("new", "old"),
    [
        (
            "attributes #0 = { memory(read, target_mem: none) }",
            "attributes #0 = { memory(read, target_mem0: none, target_mem1: none) }",
        ),
        (
            "attributes #0 = { denormal_fpenv(preservesign) }",
            'attributes #0 = { "denormal-fp-math"="preserve-sign,preserve-sign" }',
        ),
        (
            '!0 = !{!"llvm.loop.vectorize.disable"}',
            '!0 = !{!"llvm.loop.vectorize.enable", i1 false}',
        ),
    ],
)
def test_attributes_and_metadata(new, old):
    assert to_llvm22(f"\n{new}") == f"\n{old}"
    llvm.parse_assembly(old)
