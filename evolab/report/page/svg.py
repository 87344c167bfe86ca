"""Plots as small SVG files."""

import os
import re
from contextlib import suppress
from importlib.metadata import version
from xml.etree import ElementTree

from evolab.fingerprints import code_fingerprint, digest
from evolab.folders import cache_folder, replacing
from evolab.report.page.blocks import Chart

SVG, XLINK = "http://www.w3.org/2000/svg", "http://www.w3.org/1999/xlink"
COORDINATES = ("d", "x", "y", "width", "height", "transform", "viewBox")


def drawn(plot: Chart) -> bytes:
    """Drawing takes most of a cached study's time, so plots are cached too, each behind its own digest."""
    path = cache_folder("plots") / digest([plot.kind, plot.data, code_fingerprint(__name__), version("matplotlib")])
    with suppress(OSError):
        stated, _, svg = path.read_bytes().partition(b"\n")
        if stated == digest(svg).encode():
            os.utime(path)
            return svg
    from evolab.report.page.plots import draw

    svg = compacted(draw(plot.kind, plot.data))
    with suppress(OSError), replacing(path) as scratch:
        scratch.write_bytes(digest(svg).encode() + b"\n" + svg)
    return svg


def compacted(svg: bytes) -> bytes:
    """matplotlib's picture in a third of the bytes: one decimal, each style written once, and no bare groups."""
    ElementTree.register_namespace("", SVG)
    ElementTree.register_namespace("xlink", XLINK)
    root = ElementTree.fromstring(svg)
    classes: dict[str, str] = {}
    for element in root.iter():
        element.tail = None
        if len(element):
            element.text = None
        if element.get("transform", "").startswith("rotate(-0 "):
            del element.attrib["transform"]
        for name in element.attrib.keys() & COORDINATES:
            short = re.sub(r"-?\d+\.\d+", lambda number: f"{round(float(number[0]), 1):g}", element.attrib[name])
            element.set(name, re.sub(r" ?([MLCz]) ?", r"\1", " ".join(short.split())))
        if "style" in element.attrib:
            element.set("class", classes.setdefault(element.attrib.pop("style"), f"s{len(classes)}"))
    _ungroup(root)
    rules = "".join(f".{name}{{{style}}}" for style, name in classes.items())
    ElementTree.SubElement(root, f"{{{SVG}}}style").text = rules
    return ElementTree.tostring(root, encoding="unicode").encode() + b"\n"


def _ungroup(parent: ElementTree.Element) -> None:
    children: list[ElementTree.Element] = []
    for child in parent:
        _ungroup(child)
        if child.tag == f"{{{SVG}}}g" and child.attrib.keys() <= {"id"}:
            children += child
        elif child.tag != f"{{{SVG}}}metadata":
            children.append(child)
    parent[:] = children
