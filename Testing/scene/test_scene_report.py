import pytest

from report_rows import RECORDS, build_radiographs
from wholelung.results.case_record import CaseRecord
from wholelung.results.table import write_table
from WholeLungSegmenterLib.scene import layouts
from WholeLungSegmenterLib.scene.nodes import getNodesByClass


@pytest.fixture
def showRows(logic, tmp_path):
    """Return a function that reports rows, and returns the point count of each plot view in the layout."""

    def show(records):
        write_table(tmp_path, records, {})
        logic.report(tmp_path)
        description = layouts.registerLayouts(logic.scene).GetCurrentLayoutDescription()
        views = [
            logic.scene.GetSingletonNode(tag, "vtkMRMLPlotViewNode")
            for tag in layouts.REPORT_PLOT_VIEWS
            if tag in description
        ]
        assert (layouts.EXAMPLES_VIEW in description) == bool(views)
        return [view.GetPlotChartNode().GetNthPlotSeriesNode(0).GetTableNode().GetNumberOfRows() for view in views]

    return show


def test_views_suit_each_cohort(showRows):
    assert showRows(RECORDS) == [6, 6, 6]
    assert showRows(build_radiographs("xray", hidden_area_share=0.4)) == [4, 4]
    assert showRows([*RECORDS, *build_radiographs("xray"), *build_radiographs("scout", count=3)]) == [6, 3, 4]
    assert showRows([CaseRecord("damaged", "failed")]) == []


def test_report_replaces_earlier_nodes(logic, showRows):
    showRows(RECORDS)
    nodeCount = logic.scene.GetNumberOfNodes()
    showRows(build_radiographs("xray"))
    assert [node.GetName() for node in getNodesByClass(logic.scene, "vtkMRMLPlotChartNode")] == [
        "X-rays: Confidence, distribution"
    ]
    showRows(RECORDS)
    assert logic.scene.GetNumberOfNodes() == nodeCount
