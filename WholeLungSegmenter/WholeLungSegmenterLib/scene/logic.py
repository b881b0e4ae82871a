"""The module's logic, for the panel and the Python console. It opens no dialog, and raises WholeLungError.

>>> logic = slicer.util.getModuleLogic("WholeLungSegmenter")
>>> logic.process(getNode("CTChest")).dsc

Each method imports what it needs, so that opening the module does not wait for scipy or torch.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import slicer

from wholelung.api import DEFAULT_MARGIN_MM, ProgressCallback, ignore_progress, require_torch

from .models import addRecentModel
from .optimisers import importCompilerWithoutTriton
from .record import SceneResult
from .warm_up import waitForWarmUp

if TYPE_CHECKING:
    from wholelung.api.imaging import CaseRecord
    from wholelung.api.studies import ExportedCase

PathLike = str | Path
Input: TypeAlias = PathLike | slicer.vtkMRMLVolumeNode


class Logic:
    """The calls of docs/scripting.md.

    Args:
        scene: Receives the results.
        blockRendering: Keeps an application from drawing each step of an update.
    """

    def __init__(
        self, scene: slicer.vtkMRMLScene, blockRendering: Callable[[], AbstractContextManager] = nullcontext
    ) -> None:
        self.scene = scene
        self._blockRendering = blockRendering

    def process(
        self,
        volumeNode: slicer.vtkMRMLScalarVolumeNode,
        *,
        model: PathLike | None = None,
        device: str = "auto",
        labelMethod: str = "lungs",
        view: str | None = None,
        marginMm: float = DEFAULT_MARGIN_MM,
        mask: slicer.vtkMRMLNode | None = None,
        ctNode: slicer.vtkMRMLScalarVolumeNode | None = None,
        requireCt: bool = True,
    ) -> SceneResult:
        """Create or update the result of a CT or a radiograph. Without torch, a CT gets no prediction or DSC.

        Args:
            volumeNode: The input.
            model: A model file. The default is the bundled model for the input.
            device: "auto", "cpu", "cuda" or "mps".
            labelMethod: "lungs" or "sobel".
            view: "frontal" or "lateral". The default is the view of `model`, or else frontal.
            marginMm: The scan range's margin.
            mask: A segmentation or a label map that replaces the automatic label.
            ctNode: The CT of the scout `volumeNode`. It gives the label, and a 3D `mask` then belongs to it.
            requireCt: If False, a `ctNode` that does not fit the scout gives a warning in place of an error.
        """
        waitForWarmUp()
        from .processing import ProcessingOptions, processNode

        options = ProcessingOptions(model, device, labelMethod, view, marginMm, mask, ctNode, requireCt)
        return processNode(volumeNode, options, self._blockRendering)

    def processBatch(
        self,
        inputs: Input | Iterable[Input],
        outputFolder: PathLike,
        *,
        model: PathLike | None = None,
        device: str = "auto",
        labelMethod: str = "lungs",
        masks: PathLike | None = None,
        view: str | None = None,
        marginMm: float = DEFAULT_MARGIN_MM,
        progress: ProgressCallback = ignore_progress,
    ) -> slicer.vtkMRMLTableNode:
        """Segment directories, files and volume nodes into `outputFolder`, and return a table with a row for each case.

        `masks` is a directory of masks. The other options are those of `process`.
        """
        waitForWarmUp()
        from wholelung.api.studies import BatchOptions, BatchRequest

        from .input_cases import buildNodeCase
        from .study import writeBatchTable

        items = [inputs] if isinstance(inputs, Input) else inputs
        cases = [item if isinstance(item, PathLike) else buildNodeCase(item, view or "frontal") for item in items]
        options = BatchOptions(_expandPath(model), device, labelMethod, _expandPath(masks), view, marginMm)
        return writeBatchTable(self.scene, BatchRequest(cases, Path(outputFolder).expanduser(), options)(progress))

    def openCase(self, resultsFolder: PathLike, case: str, *, withCt: bool = False) -> SceneResult:
        """Show a batch's case, and with `withCt` its source CT and 3D lungs. Edits to its nodes are saved at once."""
        from .review import openCase

        with self._blockRendering():
            return openCase(self.scene, _makeAbsolute(resultsFolder), case, withCt=withCt)

    def acceptCase(self, resultsFolder: PathLike, case: str) -> "CaseRecord":
        """Mark a batch's case as accepted, and return its row."""
        return self._saveDecision(resultsFolder, case, "accepted")

    def excludeCase(self, resultsFolder: PathLike, case: str, reason: str) -> "CaseRecord":
        """Exclude a batch's case from the report, exports and training, and return its row."""
        return self._saveDecision(resultsFolder, case, "excluded", reason)

    def clearDecision(self, resultsFolder: PathLike, case: str) -> "CaseRecord":
        """Remove the decision about a batch's case, and return its row."""
        return self._saveDecision(resultsFolder, case, "")

    def correctLabel(self, resultsFolder: PathLike, case: str, mask: slicer.vtkMRMLNode) -> "CaseRecord":
        """Replace a case's label with a segmentation or label map on its radiograph, and return its rescored row."""
        from .review import saveLabel

        return saveLabel(self.scene, _makeAbsolute(resultsFolder), case, mask)

    def correctLungs(self, resultsFolder: PathLike, case: str, mask: slicer.vtkMRMLNode) -> "CaseRecord":
        """Replace a CT's 3D lungs with a segmentation or label map, and return its rescored row."""
        from .review import saveLungs

        return saveLungs(self.scene, _makeAbsolute(resultsFolder), case, mask)

    def resetCorrection(self, resultsFolder: PathLike, case: str) -> "CaseRecord":
        """Restore a case's automatic label and 3D lungs, and return its row."""
        from .review import resetCorrection

        return resetCorrection(self.scene, _makeAbsolute(resultsFolder), case)

    def train(
        self,
        dataFolder: PathLike | Iterable[slicer.vtkMRMLVolumeNode],
        outputFolder: PathLike,
        *,
        preset: str = "default",
        epochs: int | None = None,
        batchSize: int | None = None,
        learningRate: float | None = None,
        labelMethod: str | None = None,
        seed: int = 0,
        device: str = "auto",
        startFrom: PathLike | None = None,
        masks: PathLike | None = None,
        exclude: Iterable[str] = (),
        xrays: PathLike | None = None,
        lungShapes: PathLike | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> str:
        """Train on a directory or on volume nodes, and return the best model's path. This blocks until it is done.

        docs/training.md describes the options. None stands for the preset's value.
        """
        require_torch()
        waitForWarmUp()
        from wholelung.api.studies import TrainingConfig, TrainingRequest

        from .input_cases import buildNodeCase

        config = TrainingConfig(
            preset=preset,
            epochs=epochs,
            batch_size=batchSize,
            learning_rate=learningRate,
            label_method=labelMethod,
            seed=seed,
            device=device,
            start_from=_expandPath(startFrom),
            masks=_expandPath(masks),
            exclude=tuple(exclude),
            xrays=_expandPath(xrays),
            lung_shapes=_expandPath(lungShapes),
        )
        view = config.resolve_preset().spec.view
        data = dataFolder if isinstance(dataFolder, PathLike) else [buildNodeCase(node, view) for node in dataFolder]
        importCompilerWithoutTriton()
        modelPath = TrainingRequest(data, Path(outputFolder).expanduser(), config)(progress)
        addRecentModel(modelPath)
        return str(modelPath)

    def report(self, resultsFolder: PathLike, compareWith: PathLike | None = None) -> slicer.vtkMRMLTableNode:
        """Write report.html and statistics.json, show their tables and plots, and return the statistics' table."""
        from wholelung.api.reports import write_report

        from .report_views import showReport

        otherDirectory = Path(compareWith).expanduser() if compareWith else None
        return showReport(self.scene, write_report(Path(resultsFolder).expanduser(), otherDirectory))

    def export(
        self,
        resultsFolder: PathLike,
        outputFolder: PathLike,
        *,
        format: str = "dicom-seg",
        overwrite: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> list["ExportedCase"]:
        """Write a "dicom-seg" or "nifti" file for each case that is not excluded, and return each case's outcome."""
        from .export import buildExportRequest

        request = buildExportRequest(
            self.scene, _makeAbsolute(resultsFolder), _makeAbsolute(outputFolder), format, overwrite
        )
        return request(progress)

    def _saveDecision(self, resultsFolder: PathLike, case: str, status: str, reason: str = "") -> "CaseRecord":
        from .review import saveDecision

        return saveDecision(self.scene, _makeAbsolute(resultsFolder), case, status, reason)


def _makeAbsolute(path: PathLike) -> Path:
    return Path(path).expanduser().absolute()


def _expandPath(path: PathLike | None) -> str | None:
    return str(Path(path).expanduser()) if path else None
