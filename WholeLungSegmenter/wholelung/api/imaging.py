"""The facade's values and functions for one image."""

from ..cases.builders import compute_dicom_pseudonyms
from ..cases.input_case import InputCase
from ..cases.pseudonyms import compute_patient_pseudonym, compute_short_hash, compute_study_pseudonym
from ..cases.scout_pairing import pair_scouts
from ..evaluation.scan_range import find_scan_range
from ..image.grid import AXES_LPS, Grid, compute_ijk_to_lps, find_bounding_box, get_storage_axes
from ..image.hashing import compute_content_hash
from ..image.masks import LEFT, RIGHT, UserMask, split_at_mediastinum
from ..image.radiograph import Radiograph
from ..image.volume import AIR_HU, Volume
from ..image.xray import XRay, convert_to_grey
from ..inference.model_selection import ModelSelector, load_predictor
from ..io.dicom_header import read_dicom_header
from ..io.dicom_index import is_slab_projection
from ..io.dicom_radiograph import read_dicom_radiograph
from ..io.images import Scan, get_image_suffix, read_scan
from ..io.itk import read_header
from ..io.mask_decoding import is_lung_name
from ..io.masks import build_user_mask
from ..pipeline import Result, label_volume, segment_scan
from ..reference.user_mask import project_user_mask
from ..results.case_images import CaseImages
from ..results.case_record import CaseRecord, build_case_record, replace_reference, rescore_record
from ..results.record_schema import COLUMNS, decode_record, encode_record
from ..results.scout_ranges import combine_scout_ranges
