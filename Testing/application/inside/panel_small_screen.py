import qt
import slicer
from driver import PanelTest, clickButton, processEvents, saveScreenshot

CONTROLS = ("QAbstractButton", "QComboBox", "QAbstractSpinBox", "QAbstractItemView", "ctkPathLineEdit")


class SmallDarkScreen(PanelTest):
    def setUp(self):
        super().setUp()
        slicer.app.setStyle("Dark Slicer")
        slicer.app.setPalette(slicer.app.style().standardPalette())
        slicer.util.mainWindow().resize(1280, 720)
        processEvents(0.5)

    def test_main_buttons_need_no_scrolling(self):
        clickButton(self.ui.sampleButton)
        clickButton(self.ui.applyButton)
        viewport = slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel").findChild(qt.QScrollArea).viewport()
        for index, name in enumerate(("applyButton", "startButton", "startButton")):
            button = getattr(self.openTab(index).ui, name)
            saveScreenshot(f"small-dark-{index}")
            self.assertEqual(slicer.util.mainWindow().size, qt.QSize(1280, 720))
            self.assertTrue(viewport.rect.contains(button.mapTo(viewport, button.rect.bottomRight())), index)

    def test_every_control_has_tooltip(self):
        for index in range(3):
            named = {
                name: widget for name, widget in vars(self.openTab(index).ui).items() if hasattr(widget, "toolTip")
            }
            controls = {name: widget for name, widget in named.items() if any(map(widget.inherits, CONTROLS))}
            del controls["advancedBox"]  # A heading, although Qt takes it for a button.
            self.assertIn("modelCombo", controls)
            self.assertEqual([name for name, widget in controls.items() if not widget.toolTip], [])
