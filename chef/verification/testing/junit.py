"""A report as JUnit's XML, which CI services display."""

from xml.etree import ElementTree

from chef.errors import printable
from chef.verification.testing.report import Report
from chef.verification.testing.trial import Result

_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def junit(report: Report) -> bytes:
    """Known failures and unsupported cases are skipped ones. A crash is an error."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=printable(f"tflchef {report.runtime}"))
    results = [*report.cases, *report.skipped]
    if not report.counts["passed"] and not report.new_failures:
        # Otherwise a service that reads only this file would call the run a success.
        results.append(Result("something passes", "failed", "no case passed", None, {}))
    for result in results:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=printable(result.operator or "graph"),
            name=printable(result.name),
            time=f"{result.seconds:.4f}",
        )
        if result.status != "passed":
            tag = {"failed": "failure", "crashed": "error"}.get(result.status, "skipped")
            prefix = "known failure: " if result.known and result.is_failure else ""
            message = printable(prefix + result.detail)
            ElementTree.SubElement(case, "skipped" if prefix else tag, message=message)
    for element in (root, suite):
        element.set("tests", str(len(results)))
        element.set("time", f"{sum(result.seconds for result in results):.3f}")
        for tag, counter in _COUNTERS.items():
            element.set(counter, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
