import shutil
import subprocess
from pathlib import Path

import pytest

import chef
from tests.support import ROOT

MODEL = chef.to_bytes(chef.load(ROOT / "recipes/pad.yaml"))


def listed(spell, separator=", "):
    rows = (MODEL[at : at + 12] for at in range(0, len(MODEL), 12))
    return ",\n".join("  " + separator.join(map(spell, row)) for row in rows)


HEX = listed("0x{:02x}".format)
SOURCES = {
    "xxd": f"unsigned char m_tflite[] = {{\n{HEX}\n}};\nunsigned m_tflite_len = {len(MODEL)};\n",
    "xxd-u": f"unsigned char M[] = {{\n{HEX.upper()}\n}};\n",
    "chosen": f"#if A\nchar m[] = {{\n#else\nconst char m[] = {{\n#endif\n{HEX}}};",
    "piped": f"{HEX}\n",
    "micro": "#include <cstdint>\n\nalignas(16) const unsigned char g_m_model_data[] = {"
    + ",".join(map(hex, MODEL))
    + "};\n",
    "decimal": f"const uint8_t m[{len(MODEL)}] PROGMEM = {{{listed(str, ',')},}};",
    "signed": f"signed char m[] = {{{listed(lambda byte: str(byte - 256 * (byte > 127)))}}};",
    "suffixes": f"std::array<uint8_t, 9> m{{{{{listed('(uint8_t)0{:o}U'.format)}}}}};",
    "characters": "char m[] = {"
    + listed(lambda b: repr(chr(b)) if b < 39 or 39 < b < 128 else str(b))
    + "};",
    "strings": 'const char m[] =\n"' + '" // more\n"'.join(f"\\x{b:02x}" for b in MODEL) + '";',
    "comments": f"""\ufeff/* © {{ don't */ // 1, 2, }}
#define ALIGN \\
    __attribute__((aligned(4))) // {{
#ifdef __cplusplus
extern "C" {{
#endif
const char *labels[] = {{"a}}", "http://b"}};
const int sizes[] = {{1, 2, 3, 4, 5000, 6, 7, 8}};
[[maybe_unused]] static const uint8_t m[] ALIGN __attribute__((section(".model"))) =
{{ /* start, */
{HEX.replace(chr(10), " // 0x01, it's a row" + chr(10))} /* end */
}};
}}""",
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("style", SOURCES)
def test_as_people_write_them(style, line_end, tmp_path):
    (tmp_path / "m.CC").write_bytes(SOURCES[style].replace("\n", line_end).encode())
    assert chef.to_bytes(chef.load(tmp_path / "m.CC")) == MODEL


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("extern const unsigned char g_model[];", "only declares"),
        (SOURCES["xxd"][:500], "cut short"),
        (f"char m[] = {{\n{HEX[:150]}\n 0x100, 1}};", r"m.h:5: .* is not a byte"),
        (f"char m[] = {{{HEX},, 1}};", "'' is not a byte"),
        (f"char m[] = {{{HEX} 0x01}};", "is not a byte"),
        (f"char a[] = {{{HEX}}}; char b[] = {{{HEX}}};", "2 models, 'a', 'b'"),
        (f"char m[] = {{\n#if 0\n{HEX},\n#else\n{HEX}\n#endif\n}};", "m.h:2: .*preprocessor"),
    ],
    ids=range(7),
)
def test_mistakes(source, cause, tmp_path):
    (tmp_path / "m.h").write_text(source)
    with pytest.raises(chef.ChefError, match=cause):
        chef.load(tmp_path / "m.h")


def test_a_large_model_comes_back(tmp_path):
    model = chef.from_recipe("operand: {name: w, shape: [300001], filler: {tag: uniform}}")
    chef.save(model, tmp_path / "m.c")
    assert chef.to_bytes(chef.load(f"{tmp_path}/m.c:g_m")) == chef.to_bytes(model)


def test_a_file_name_without_latin_letters_still_names_the_array(tmp_path):
    chef.save(chef.load(MODEL), tmp_path / "模型.h")
    assert b" g_model[] " in (tmp_path / "模型.h").read_bytes()


@pytest.mark.parametrize(("compiler", "name"), [("gcc", "c"), ("g++", "cc"), ("gcc", "h")])
def test_what_we_write_compiles_and_is_aligned(compiler, name, tflchef):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    assert tflchef("cook", ROOT / "recipes/pad.yaml", "-o", f"1 a*b.{name}").exit_code == 0
    declared = "extern const unsigned char g_1_a_b[]; extern const unsigned int g_1_a_b_len;"
    Path("main.c").write_text(
        "#include <stdio.h>\n"
        + ('#include "1 a*b.h"\n' * 2 if name == "h" else declared)
        + "int main(void) { fwrite(g_1_a_b, 1, g_1_a_b_len, stdout);"
        + " return (int)((size_t)g_1_a_b % 16); }\n"
    )
    sources = ["main.c"] if name == "h" else ["main.c", f"1 a*b.{name}"]
    subprocess.run([compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", *sources], check=True)
    assert subprocess.check_output("./a.out") == MODEL
    assert tflchef("convert", f"1 a*b.{name}", "-o", "back.tflite").exit_code == 0
    assert Path("back.tflite").read_bytes() == MODEL
