"""What Slicer loads. The work is done in WholeLungSegmenterLib and in the wholelung core."""

from pathlib import Path

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

from wholelung.api import SAMPLE_CT
from WholeLungSegmenterLib.scene.observers import observeScene

HOMEPAGE_URL = "https://github.com/OWNER/SlicerWholeLungSegmenter"


class WholeLungSegmenter(ScriptedLoadableModule):
    def __init__(self, parent: slicer.qSlicerScriptedLoadableModule) -> None:
        super().__init__(parent)
        parent.title = _("Whole Lung Segmenter")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Markups", "Plots", "SampleData", "Segmentations", "Tables"]
        parent.contributors = ["The WholeLungSegmenter contributors"]
        parent.helpText = _(
            "<p>Finds the whole lung on a radiograph, with the part that the heart and diaphragm hide.</p>"
            "<p><b>Segment</b>: pick a chest CT and press Apply. The module computes a ray-sum radiograph and the true"
            " lung label from the CT, runs a U-Net on the radiograph alone, and shows how well the two agree (DSC).</p>"
            "<p>An X-ray or a scout needs no CT, but a scout's CT gives it a label. Each result has a scan range.</p>"
            "<p><b>Training</b> makes a model from your own CTs. <b>Batch</b> processes many CTs and reports on"
            ' them.</p><p>See the <a href="{url}">manual</a>. Research software, not a medical device.</p>'
        ).format(url=getManualUrl())
        parent.acknowledgementText = _(
            "The method follows Hosogoshi, Matsuo, Miyahara and Kaji, Shimane J Med Sci 2024;41(3):63-71. The bundled"
            " models were trained on CTs from The Cancer Imaging Archive, on lung shapes from BAMF's AIMI annotations,"
            " and on X-rays from Hannover Medical School and from Kermany et al. with masks by V7 Labs."
            " The sample CT is from the archive's LIDC-IDRI collection"
            " (CC BY 3.0, doi 10.7937/K9/TCIA.2015.LO9QL9SX)."
        )
        slicer.app.connect("startupCompleted()", self.onStartupCompleted)

    def onStartupCompleted(self) -> None:
        observeScene(slicer.mrmlScene)  # A saved scene needs this even if the module is never opened.
        registerSampleData()


class WholeLungSegmenterWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from WholeLungSegmenterLib.panel.tabs import Tabs
        from WholeLungSegmenterLib.scene.logic import Logic

        super().setup()
        self.logic = Logic(slicer.mrmlScene, slicer.util.RenderBlocker)
        self.tabs = Tabs(self.logic, self.layout)

    def enter(self) -> None:
        self.tabs.refresh()

    def cleanup(self) -> None:
        self.tabs.cleanup()


def getManualUrl() -> str:
    """Return the README of the checkout that the module runs from, or else that of the homepage."""
    repository = Path(__file__).resolve().parents[1]
    isCheckout = (repository / "docs" / "segmenting.md").is_file()
    return (repository / "README.md").as_uri() if isCheckout else f"{HOMEPAGE_URL}#readme"


def registerSampleData() -> None:
    """Offer the bundled CT in Slicer's Sample Data module."""
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category=_("Whole Lung Segmenter"),
        sampleName="WholeLungChestCT",
        uris=SAMPLE_CT.as_uri(),
        fileNames=SAMPLE_CT.name,
        nodeNames=SAMPLE_CT.stem,
        thumbnailFileName=str(Path(__file__).parent / "Resources" / "Icons" / "SampleCT.png"),
    )
