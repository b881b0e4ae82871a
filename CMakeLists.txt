cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(WholeLungSegmenter)

# OWNER stands for the account that publishes the repository: see docs/development.md.
set(EXTENSION_HOMEPAGE "https://github.com/OWNER/SlicerWholeLungSegmenter")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER/SlicerWholeLungSegmenter/main/Resources/WholeLungSegmenter.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER/SlicerWholeLungSegmenter/main/Resources/Screenshots/segment.png https://raw.githubusercontent.com/OWNER/SlicerWholeLungSegmenter/main/Resources/Screenshots/lateral.png")
set(EXTENSION_CONTRIBUTORS "The WholeLungSegmenter contributors")
set(EXTENSION_DESCRIPTION "Finds the whole lung, with the part behind the heart and diaphragm, on chest X-rays, CT scouts and radiographs computed from CT. Research software, not a medical device.")
set(EXTENSION_DEPENDS "PyTorch")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(WholeLungSegmenter)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
