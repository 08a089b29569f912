"""What masking hides in real source code, where nearly every hit is a false one or a test's invented password.

python -m benchmarks.masking [--show] [FOLDER ...]
"""

import argparse
import sysconfig
import time
from pathlib import Path

from samovar.core.masking import mask, mask_keys

SUFFIXES = (".py", ".js", ".ts", ".go", ".java", ".rs", ".c", ".sh", ".yml", ".yaml", ".toml", ".xml", ".md", ".rst")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[Path(sysconfig.get_path("stdlib"))])
    parser.add_argument("--show", action="store_true", help="print each line that changes")
    options = parser.parse_args()
    files = [file for folder in options.folders for file in folder.rglob("*") if file.suffix in SUFFIXES]
    texts = [file.read_text(errors="replace") for file in files if file.is_file()]
    lines = sum(text.count("\n") for text in texts)
    for masker in (mask, mask_keys):
        started = time.process_time()
        masked = list(map(masker, texts))
        speed = sum(map(len, texts)) / (time.process_time() - started) / 10**6
        changed = [
            line
            for text, result in zip(texts, masked, strict=True)
            if text != result
            for line in set(result.splitlines()) - set(text.splitlines())
        ]
        print(f"{masker.__name__}: {len(changed):,} of {lines:,} lines change; {speed:.0f} million characters a second")
        for line in changed if options.show else []:
            at = line.find("[masked]")
            print("   ", line[max(0, at - 70) : at + 40].strip())


if __name__ == "__main__":
    main()
