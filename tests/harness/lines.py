"""A recording whose time by line is known, and the source tree that it was made from."""

from .synthetic import Frame, cpu, sample, write_recording

KERNEL, COMPILED, INTERPRETED, PYTHON = 2, 3, 4, 5
MARKUP = '</script><img src=x onerror="window.injected=1">'
FILES = {
    "native/mix.c": {5: "int mix(int x) {", 6: "\tx *= x;", 7: "    copy(&x);", 20: "    return mix(x - 1);",
                     30: "int main(void) {", 31: "    mix(3);"},
    "src/main/java/shop/Cart.java": {11: "void add() {", 12: f"    total += price; // {MARKUP}"},
    "app/views.py": {2: "def index():", 3: "    return render()"},
}


def mix(line):
    return Frame("mix", file="/build/7/native/mix.c", line=line)


MAIN = Frame("main", file="/build/7/native/mix.c", line=31)
SYSCALL = Frame("sys_write", KERNEL)
ADD = Frame("shop.Cart$Line.add", COMPILED, file="Cart.java", line=12)
INDEX = Frame("py::index", INTERPRETED, file="/srv/app/views.py", line=3, runtime=PYTHON)


def write_tree(folder):
    for name, lines in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(lines.get(line, f"// {line}") + "\n" for line in range(1, 41)))
    return folder


def write_lines(path, hot=40):
    """With the usual `hot`, cpu has 100 samples."""
    return write_recording(path, [
        cpu([MAIN, mix(6)], hot, thread="a"),
        cpu([MAIN, mix(20), mix(20), mix(6), SYSCALL], 10, window=1, thread="b"),
        cpu([MAIN, mix(7), Frame("copy")], 8, thread="a"),
        cpu([MAIN, mix(0)], 2, thread="a"),
        cpu([ADD], 25, thread="a"),
        cpu([INDEX, Frame("PyUnicode_Format")], 15, thread="a"),
        sample("wakeup", [INDEX, SYSCALL, "--", MAIN, mix(7)], 1, 5000, thread="a"),
    ])
