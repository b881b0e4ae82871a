"""A batch's rows as a table node, which every batch reuses."""

import slicer

from wholelung.api.imaging import COLUMNS, CaseRecord, encode_record

from .i18n import tr as _
from .nodes import getOrCreateNode
from .tables import writeTable


def writeBatchTable(scene: slicer.vtkMRMLScene, records: list[CaseRecord]) -> slicer.vtkMRMLTableNode:
    """Return the scene's table of batch results, filled with `records`."""
    node = getOrCreateNode(scene, "vtkMRMLTableNode", "Batch results", _("Batch results"))
    writeTable(node, COLUMNS, [list(encode_record(record).values()) for record in records])
    return node
