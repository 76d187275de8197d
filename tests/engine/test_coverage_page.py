from tests.engine import coverage_page


def test_the_page_is_current():
    is_current = coverage_page.PATH.read_text(encoding="utf-8") == coverage_page.page()
    assert is_current, "run `python -m tests.engine.coverage_page`"
