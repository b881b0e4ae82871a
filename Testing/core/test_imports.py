"""The direction of imports. Imports inside functions and under TYPE_CHECKING count too."""

import ast
import graphlib
import importlib.util
import subprocess
import sys

import pytest

from package import MODULE

# A package of the core imports only from those before it.
CORE_LAYERS = [
    "errors",
    "file_names",
    "options",
    "utils",
    "image",
    "io",
    "cases",
    "projection",
    "evaluation",
    "model",
    "inference",
    "reference",
    "pipeline",
    "results",
    "report",
    "export",
    "training",
    "jobs",
    "worker",
    "api",
    "cli",
    "__main__",
]
MODULE_PATHS = {
    ".".join(path.relative_to(MODULE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in MODULE.rglob("*.py")
}


def find_imports(module):
    path = MODULE_PATHS[module]
    package = ".".join(path.relative_to(MODULE).parts[:-1])
    imports = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{base}.{alias.name}" for alias in node.names)
            imports.update(name if name in MODULE_PATHS else base for name in names)
    return imports - {module}


IMPORTS = {module: find_imports(module) for module in MODULE_PATHS}


def find_package_imports(package):
    return set().union(*(imports for module, imports in IMPORTS.items() if f"{module}.".startswith(f"{package}.")))


def find_core_layers(modules):
    return {module.split(".")[1] for module in modules if module.startswith("wholelung.")}


def test_no_import_cycles():
    # The package itself only exposes `segment` on first use.
    graph = {module: imports & MODULE_PATHS.keys() for module, imports in IMPORTS.items() if module != "wholelung"}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULE_PATHS.keys()


@pytest.mark.parametrize("layer", sorted(find_core_layers(MODULE_PATHS)))
def test_core_layer_imports_only_lower_layers(layer):
    assert find_core_layers(find_package_imports(f"wholelung.{layer}")) <= set(
        CORE_LAYERS[: CORE_LAYERS.index(layer) + 1]
    )


@pytest.mark.parametrize("layer", ["inference", "model"])
def test_prediction_never_imports_reference(layer):
    code = "; ".join(f"import {module}" for module in MODULE_PATHS if module.startswith(f"wholelung.{layer}."))
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; assert 'wholelung.reference' not in sys.modules"], check=True
    )


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("wholelung", {"slicer", "vtk", "vtkmodules", "qt", "ctk", "WholeLungSegmenterLib"}),
        ("WholeLungSegmenterLib.scene", {"qt", "ctk", "panel"}),
    ],
)
def test_panel_scene_and_core_import_one_way(package, forbidden):
    assert not forbidden & {part for module in find_package_imports(package) for part in module.split(".")}


def test_slicer_layer_imports_only_facade():
    imports = find_package_imports("WholeLungSegmenterLib") | IMPORTS["WholeLungSegmenter"]
    assert find_core_layers(imports) == {"api"}


@pytest.mark.parametrize(
    ("module", "library"),
    [
        ("cli", "numpy"),
        ("api", "numpy"),
        ("api.imaging", "torch"),
        ("api.studies", "torch"),
        ("api.studies", "scipy.stats"),
        ("results.batch", "scipy"),
        ("api.studies", "highdicom"),
        ("api.reports", "torch"),
        ("api.reports", "scipy.stats"),
    ],
)
def test_slow_library_is_not_imported(module, library):
    subprocess.run(
        [sys.executable, "-c", f"import sys, wholelung.{module}; assert {library!r} not in sys.modules"], check=True
    )
