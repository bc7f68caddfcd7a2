"""Gather the real pages that files of questions name, unchanged, in one folder. See evals/README.md."""

import argparse
import gzip
import json
import subprocess
import tempfile
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

MAX_DESCRIPTION = 300


def from_debian(package, path, unpacked):
    folder = unpacked / package
    if not folder.exists():
        folder.mkdir()
        subprocess.run(["apt-get", "-qq", "download", package], cwd=folder, check=True)
        subprocess.run(["dpkg", "--extract", *folder.glob("*.deb"), "."], cwd=folder, check=True)
    return (folder / path.lstrip("/")).read_bytes()


def read(reference, wcxb, unpacked):
    """The file's name and bytes, for `deb:PACKAGE:PATH` or `wcxb:SPLIT/NUMBER`."""
    origin, _, place = reference.partition(":")
    if origin == "deb":
        package, _, path = place.partition(":")
        body = from_debian(package, path, unpacked)
    elif origin == "wcxb" and wcxb:
        path = place.replace("/", "/html/") + ".html.gz"
        body = subprocess.check_output(["git", "-C", wcxb, "show", f"HEAD:{path}"])
    else:
        raise SystemExit(f"Cannot get {reference}. A reference starts with deb:, or with wcxb: if --wcxb is given.")
    return Path(path).name.removesuffix(".gz"), gzip.decompress(body) if path.endswith(".gz") else body


def as_result(name, body):
    """The title and the snippet that a search engine might show."""
    title, description = name, ""
    if name.endswith(".html"):
        tree = LexborHTMLParser(body.decode(errors="replace"))
        if element := tree.css_first("title"):
            title = element.text()
        if element := tree.css_first('meta[name="description" i]'):
            description = element.attributes.get("content") or ""
    return {"title": " ".join(title.split()), "description": " ".join(description.split())[:MAX_DESCRIPTION]}


def main():
    parser = argparse.ArgumentParser("python -m evals.collect_pages", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("questions", type=Path, nargs="+")
    parser.add_argument("--wcxb", type=Path, metavar="CLONE", help="needed only for its pages")
    options = parser.parse_args()

    lines = [line for path in options.questions for line in path.read_bytes().splitlines()]
    references = sorted({reference for line in lines for reference in json.loads(line)["results"]})
    options.folder.mkdir(parents=True, exist_ok=True)
    index = {}
    with tempfile.TemporaryDirectory() as unpacked:
        for number, reference in enumerate(references):
            name, body = read(reference, options.wcxb, Path(unpacked))
            file = options.folder / f"{number:03}-{name}"
            file.write_bytes(body)
            index[reference] = {"file": file.name, **as_result(name, body)}
    (options.folder / "index.json").write_text(json.dumps(index, indent=1))
    print(f"Wrote {len(index)} pages to {options.folder}")


if __name__ == "__main__":
    main()
