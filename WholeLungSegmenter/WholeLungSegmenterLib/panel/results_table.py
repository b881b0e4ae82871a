"""The Batch tab's table of cases."""

from collections.abc import Callable
from html import escape
from typing import Any

import qt

from wholelung.api.imaging import CaseRecord

from ..scene.review_table import CASE_COLUMN, FILTERS, STATUS_COLUMN, Column, filterRecords, selectColumns, sortRecords

_CELL_PADDING_PX = 14
_MAX_CASE_COLUMN_WIDTH_PX = 170
_MIN_REMARK_COLUMN_WIDTH_PX = 80
_WIDEST_STATUS_TEXT = "Accepted*"
_WIDEST_NUMBER_TEXT = "0.000"


class _RecordModel(qt.QAbstractTableModel):
    """Qt asks only for the visible cells, so the cost of a change does not depend on the row count."""

    def __init__(self, getOrigin: Callable[[CaseRecord], str]) -> None:
        super().__init__()
        self.records: list[CaseRecord] = []
        self.columns: list[Column] = []
        self._getOrigin = getOrigin

    def rowCount(self, _parent: qt.QModelIndex | None = None) -> int:
        return len(self.records)

    def columnCount(self, _parent: qt.QModelIndex | None = None) -> int:
        return len(self.columns)

    def data(self, index: qt.QModelIndex, role: int = qt.Qt.DisplayRole) -> Any:
        if role not in (qt.Qt.DisplayRole, qt.Qt.ToolTipRole, qt.Qt.TextAlignmentRole) or not index.isValid():
            return None
        column = self.columns[index.column()]
        record = self.records[index.row()]
        if role == qt.Qt.TextAlignmentRole:
            return int(qt.Qt.AlignRight if column.formatSpec else qt.Qt.AlignLeft) | int(qt.Qt.AlignVCenter)
        text = column.formatCell(record)
        if role == qt.Qt.DisplayRole:
            return text
        # The origin may identify the patient, so it appears in a tooltip only.
        lines = filter(None, (text, self._getOrigin(record) if column is CASE_COLUMN else ""))
        return "".join(f"<p>{escape(line)}</p>" for line in lines)

    def headerData(self, section: int, orientation: int, role: int = qt.Qt.DisplayRole) -> str | None:
        if orientation != qt.Qt.Horizontal or section >= len(self.columns):
            return None
        column = self.columns[section]
        return {qt.Qt.DisplayRole: column.title, qt.Qt.ToolTipRole: column.toolTip}.get(role)


class ResultsTable:
    """A sorted and filtered view of a batch's rows.

    Args:
        ui: Has the `resultsTable`, `filterCombo` and `searchEdit`.
        onSelected: Called when the user selects another row.
        getOrigin: Returns where a row's input is.
    """

    def __init__(self, ui: Any, onSelected: Callable[[], None], getOrigin: Callable[[CaseRecord], str]) -> None:
        self.records: dict[str, CaseRecord] = {}
        self._ui = ui
        self._view = ui.resultsTable
        self._onSelected = onSelected
        self._model = _RecordModel(getOrigin)
        self._sortTitle = ""
        self._isDescending = False
        self._isArranging = False
        self._widthsByTitle: dict[str, int] = {}
        self._view.setModel(self._model)
        self._view.verticalHeader().visible = False
        self._view.verticalHeader().defaultSectionSize = self._view.verticalHeader().minimumSectionSize
        header = self._view.horizontalHeader()
        header.stretchLastSection = True
        header.highlightSections = False
        header.setSectionsClickable(True)
        header.connect("sectionClicked(int)", self.sortByColumn)
        header.connect("sectionResized(int,int,int)", self._onSectionResized)
        self._view.selectionModel().connect("selectionChanged(QItemSelection,QItemSelection)", self._onSelectionChanged)
        ui.filterCombo.addItems(list(FILTERS))
        ui.filterCombo.connect("currentIndexChanged(int)", self.arrangeRows)
        ui.searchEdit.connect("textChanged(QString)", self.arrangeRows)

    @property
    def visibleRecords(self) -> list[CaseRecord]:
        """The rows that pass the filter, from the top."""
        return self._model.records

    @property
    def selectedRecord(self) -> CaseRecord | None:
        row = self._getSelectedRow()
        return None if row is None else self.visibleRecords[row]

    def setRecords(self, records: list[CaseRecord]) -> None:
        """Replace the rows."""
        self.records = {record.case: record for record in records}
        self.arrangeRows()

    def updateRecord(self, record: CaseRecord) -> None:
        """Change a row where it is, so that the order stays the same while the user goes through it."""
        self.records[record.case] = record
        self._model.records = [self.records[visible.case] for visible in self.visibleRecords]
        self._view.viewport().update()

    def selectCase(self, caseName: str) -> None:
        """Select a case if its row is visible, without calling `onSelected`."""
        wasArranging = self._isArranging
        self._isArranging = True
        self._view.clearSelection()
        for row, record in enumerate(self.visibleRecords):
            if record.case == caseName:
                self._view.selectRow(row)
        self._isArranging = wasArranging

    def selectAdjacentCase(self, step: int) -> bool:
        """Select the next successful case, or with a `step` of -1 the previous one. Return whether there is one."""
        row = self._getSelectedRow()
        rows = range(0 if row is None else row + step, len(self.visibleRecords) if step > 0 else -1, step)
        adjacentRow = next((row for row in rows if self.visibleRecords and self.visibleRecords[row].is_ok), None)
        if adjacentRow is not None:
            self._view.selectRow(adjacentRow)
        return adjacentRow is not None

    def sortByColumn(self, columnIndex: int) -> None:
        """Sort ascending. Calling it again sorts descending, and a third time restores the order of review."""
        title = self._model.columns[columnIndex].title
        isSameColumn = title == self._sortTitle
        self._sortTitle = "" if isSameColumn and self._isDescending else title
        self._isDescending = isSameColumn and not self._isDescending
        self.arrangeRows()
        self._view.scrollToTop()

    def arrangeRows(self, *_arguments: object) -> None:
        """Filter and sort `records`, and keep the selection, the scroll position and the column widths."""
        selected = self.selectedRecord
        scrollPosition = self._view.verticalScrollBar().value
        records = filterRecords(self.records.values(), self._ui.filterCombo.currentText, self._ui.searchEdit.text)
        columns = selectColumns(records)
        sortColumn = next((column for column in columns if column.title == self._sortTitle), None)
        self._isArranging = True
        self._model.beginResetModel()
        self._model.columns = columns
        self._model.records = sortRecords(records, sortColumn, isDescending=self._isDescending)
        self._model.endResetModel()
        header = self._view.horizontalHeader()
        header.setSortIndicatorShown(sortColumn is not None)
        if sortColumn:
            order = qt.Qt.DescendingOrder if self._isDescending else qt.Qt.AscendingOrder
            header.setSortIndicator(columns.index(sortColumn), order)
        header.stretchLastSection = False
        for index, column in enumerate(columns):
            self._view.setColumnWidth(index, self._widthsByTitle.get(column.title) or self._measureWidthPx(column))
        header.stretchLastSection = True
        self.selectCase(selected.case if selected else "")
        self._view.verticalScrollBar().value = scrollPosition
        self._isArranging = False

    def _measureWidthPx(self, column: Column) -> int:
        """No width depends on the visible cells, which during a run may be few or empty."""
        if column is self._model.columns[-1]:
            return _MIN_REMARK_COLUMN_WIDTH_PX
        if column is CASE_COLUMN:
            text = max(self.records, key=len, default="")
        else:
            text = _WIDEST_STATUS_TEXT if column is STATUS_COLUMN else _WIDEST_NUMBER_TEXT
        widthPx = qt.QLabel(f"{text}\n{column.title}").sizeHint.width()
        return int(min(widthPx + _CELL_PADDING_PX, _MAX_CASE_COLUMN_WIDTH_PX))

    def _getSelectedRow(self) -> int | None:
        indices = self._view.selectionModel().selectedRows()
        return indices[0].row() if indices else None

    def _onSectionResized(self, index: int, _oldWidthPx: int, widthPx: int) -> None:
        if not self._isArranging and index < len(self._model.columns) - 1:
            self._widthsByTitle[self._model.columns[index].title] = widthPx

    def _onSelectionChanged(self, *_arguments: object) -> None:
        if not self._isArranging:
            self._onSelected()
