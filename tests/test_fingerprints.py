from evolab.fingerprints import import_closure, source_facts


def test_comments_docstrings_and_layout_leave_a_fingerprint_as_it_is():
    plain = source_facts(b"def f(x):\n    return x + 1\n").fingerprint
    assert source_facts(b'def f( x ):\n    """Why."""\n    return (x + 1)  # so\n').fingerprint == plain
    assert source_facts(b"def f(x):\n    return x + 2\n").fingerprint != plain


def test_a_closure_follows_imports_inside_functions_but_not_plumbing(tmp_path):
    (tmp_path / "a.py").write_text("import numpy\nimport evolab.errors\ndef f():\n    from evolab import b\n")
    (tmp_path / "b.py").write_text("from evolab.a import f\nfrom torch import nn\n")
    (tmp_path / "errors.py").write_text("import difflib\n")
    (tmp_path / "unused.py").write_text("")
    files, libraries = import_closure(["evolab.a"], package=tmp_path)
    assert (set(files), libraries) == ({"evolab.a", "evolab.b"}, {"numpy", "torch"})


def test_each_cache_covers_the_code_that_fills_it_and_not_the_others():
    decoding, auditing, extracting = (
        set(import_closure([f"evolab.{root}"])[0])
        for root in ("data.load", "data.audit.findings", "backbones.backbone")
    )
    assert {"evolab.data.decode.pixels", "evolab.data.readers.tables.numbers"} <= decoding - auditing
    assert {"evolab.data.audit.scenes.alignment", "evolab.data.audit.duplicates"} <= auditing - decoding
    assert {"evolab.backbones.weights", "evolab.nets.inference", "evolab.nets.state"} <= extracting
