"""Every threshold of the reference label, with its unit in its name and its reason beside it.

The values apply to the coarse CT, whose voxels are about 2 mm wide and so hold little noise.
"""

# Air, from the brightest limit to the darkest. Each is an upper limit. They differ because a voxel that mixes air
# with tissue must count as air in some steps and as a wall in others.

# Aerated lung: about halfway between parenchyma and the chest wall.
AERATED_HU = -350
# The Sobel label's air, in 8-bit slabs that are 3 mm thick.
SOBEL_AIR_HU = -400
# Air around the body: halfway between air and skin.
SKIN_HU = -450
# Air without partial volume. A thin diaphragm, or the voxel beyond a real surface of the lung, is brighter.
OPEN_AIR_HU = -650
# The lumen of a main bronchus, which is only a few voxels wide.
BRONCHUS_HU = -700
# The mean of a pocket of gas. The limit follows the lung's base (see GAS_CONTRAST_HU) within this range.
GAS_MEAN_RANGE_HU = (-900, -850)
# The median of the trachea. In a scan of the abdomen the best candidate is a lung's recess, which is brighter.
TRACHEA_HU = -880
# Air that holds no tissue, with a margin for noise.
PURE_GAS_HU = -920
# Gas and foam are darker than this, and most parenchyma is brighter.
FOAM_HU = -950
# The median of bowel gas. The most severe emphysema is brighter.
GAS_MEDIAN_HU = -975

# A lower limit: a voxel this bright holds too little air to be the partial volume of aerated lung.
AIRLESS_HU = -150

# The chest

# The spacing of the first search. A chest wall is still several samples thick.
SEARCH_SPACING_MM = 4.4
# Less air than this is a pocket of gas.
MIN_LUNG_ML = 100
# The couch's shell is thinner than this, and a chest wall thicker.
MIN_WALL_MM = 12
# The part of an air space in a slice that has a wall in front and behind. Air under the back has less.
MIN_ENCLOSED_FRACTION = 0.6
# The same for lung that the field of view cuts, which must also be mostly brighter than FOAM_HU.
MIN_CUT_ENCLOSED_FRACTION = 0.3
MIN_PARENCHYMA_FRACTION = 0.5
# The longest run of slices in which a thin wall may join a lung to the outside.
MAX_LEAK_MM = 50
# How far a thin recess, which the first search misses, can reach beyond the lung that it finds.
RECESS_REACH_MM = 18
# No apex rises further than this above the level where the lungs reach APEX_AREA_FRACTION of their largest section.
MAX_APEX_MM = 60
APEX_AREA_FRACTION = 0.25
# The extra weight of a voxel of parenchyma, so that a small lung outranks a distended stomach.
PARENCHYMA_WEIGHT = 4
# A second lung has MIN_LEVEL_FRACTION of its air level with the upper UPPER_LUNG_FRACTION of the first. Gas lies lower.
UPPER_LUNG_FRACTION = 0.7
MIN_LEVEL_FRACTION = 0.4
# The score of a second lung relative to the first. The oesophagus has less.
MIN_SECOND_LUNG_FRACTION = 0.03

# The field of view

# The number of slices in which padding must have one value. Noisy air differs between so many.
PADDING_SLICE_COUNT = 16
# Cardiac fields of view are 150 to 250 mm wide. In a wider one, the chest wall encloses most of each lung.
MAX_CARDIAC_FIELD_MM = 260
# The part of a cardiac field's edge that runs through the body. A child's whole chest in a small field has less.
MIN_BODY_EDGE_FRACTION = 0.6

# The airway

# The main bronchi end within this distance of the midline, and within this upper fraction of the chest.
AIRWAY_HALF_WIDTH_MM = 55
AIRWAY_HEIGHT_FRACTION = 0.75
# Half of a deviated trachea's section still lies within this distance of the midline.
MAX_TRACHEA_OFFSET_MM = 35
MAX_OFFSET_FRACTION = 0.5
# The section of a trachea 28 mm wide.
MAX_LUMEN_MM2 = 600
# About one voxel. It seals small bronchi and thin walls, through which region growing would enter the lung.
SEAL_EROSION_MM = 2.2
# Finer axes are eroded as if they had this spacing, so that the erosion stays one voxel deep.
SEAL_MIN_SPACING_MM = 1.5
# The left main bronchus is about 50 mm long.
BRONCHUS_LENGTH_MM = 60
# Restores what SEAL_EROSION_MM removed, and adds the wall.
AIRWAY_WALL_MM = 4.5
# An air space that holds a ball of this radius is lung. So is what lies within WIDE_AIR_REACH_MM of the ball's centre.
MAX_BRONCHUS_RADIUS_MM = 11
WIDE_AIR_REACH_MM = 15

# The sides

# The anterior junction line stays within this distance of the midline, even with a mediastinal shift.
SEAM_HALF_WIDTH_MM = 70
# The seam's cost in a voxel is how much darker than this it is, so that it follows a faint junction line.
SEAM_ZERO_COST_HU = -300
# The cost of leaving the midline. It decides only where the tissue leaves a choice.
SEAM_OFFSET_COST_HU_PER_MM = 0.3

# Bowel gas

# Gas holds no tissue, so its core is at least this much darker than the lung's base.
GAS_CONTRAST_HU = 40
# The least contrast, which applies where an emphysematous base is itself darker than GAS_MEAN_RANGE_HU.
MIN_GAS_CONTRAST_HU = 15
# A bronchus or a patch of noise in a dense lung base is as dark as gas, but smaller.
MIN_GAS_CORE_ML = 1.5
# Gas lies under the diaphragm, so less than this fraction of it has lung below it.
MAX_GAS_ABOVE_LUNG_FRACTION = 0.1
# How far a core grows through dark voxels: the radius of a stomach bubble.
GAS_REACH_MM = 30
# Gas has a sharp edge. Growing further would take a thin recess, which is too bright to have a core.
GAS_EDGE_MM = 5
# More than this fraction of bowel gas is darker than PURE_GAS_HU.
MIN_PURE_GAS_FRACTION = 0.9
# Small vessels keep more than this fraction of an emphysematous lung brighter than VESSEL_HU.
MIN_VESSEL_FRACTION = 0.01
VESSEL_HU = -850

# Air spaces that are detached from the rest of a lung

# A smaller space does not change the outline, and may be a bronchus.
MIN_DETACHED_ML = 3
# A space is lung if this fraction of it has lung below it, because bowel gas never has.
MIN_ABOVE_LUNG_FRACTION = 0.5
# A large space is lung if this fraction of it is brighter than gas. Of a pocket of gas, only the wall is.
MIN_DETACHED_PARENCHYMA_FRACTION = 0.8

# The reference network

# The fractions of the box that the lungs span, as (row, depth, column): the middle of the range in training.
LUNG_SPAN_FRACTIONS = (0.8, 0.84, 0.87)
# The least height and depth of two lungs relative to their width. Aerated lung with less is only a part of them.
MIN_HEIGHT_TO_WIDTH_RATIO = 0.7
MIN_DEPTH_TO_WIDTH_RATIO = 0.6
# The width of an adult's lungs, for a field of view that does not show it.
TYPICAL_LUNG_WIDTH_MM = 250
# Each pass can move a face of the box by about 30 mm.
REFIT_PASS_COUNT = 2
# A clear hilum gives smaller seeds.
MIN_SEED_ML = 6
# A small seed that is mostly in this range is a pad of fat beside the heart or above an apex.
FAT_RANGE_HU = (-150, -45)
MAX_FAT_PAD_ML = 100
# How far from a seed the network's surface replaces that of the thresholds: two of the network's voxels.
SEED_REACH_MM = 12
# The least probability of a recess, and the fraction of its ray's peak that a voxel of it must reach.
MIN_RECESS_PROBABILITY = 0.25
RECESS_PEAK_FRACTION = 0.7
# An added air space with this fraction darker than GAS_MEDIAN_HU is stomach, bowel or pleural air.
MIN_POCKET_GAS_FRACTION = 0.25
# Where the probability of fluid exceeds this, the attenuation is measured.
SUSPECTED_FLUID_PROBABILITY = 0.2
# Most effusions are darker than this, and most consolidation is brighter.
MAX_FLUID_HU = 23
# Each step of this size from MAX_FLUID_HU changes the log odds of fluid by 1, within the range. The range is narrow
# towards fluid, so that a necrotic tumour stays lung.
FLUID_SCALE_HU = 3
FLUID_LOG_RATIO_RANGE = (-4, 1)
# A seed under the lung is fluid if most of it lies in this range, which excludes ground glass and consolidation.
BASAL_FLUID_RANGE_HU = (-40, 18)
# Less air than this is more probably a bulla, which is lung.
MIN_PLEURAL_AIR_ML = 30
# Only the part of a pneumothorax in a fissure has lung in front of it and behind it.
MAX_BETWEEN_LUNG_FRACTION = 0.3
# In a lung that is this much brighter than the pleural air, a threshold finds the air's edges. Emphysema is darker.
MIN_PLEURAL_AIR_CONTRAST_HU = 80
# Half the thickness of the partial-volume shell that remains around pleural air.
REMNANT_RADIUS_MM = 3
# A probability of 0.88 that the anatomy is mirrored.
MIN_MIRROR_LOGIT = 2

# The lungs and their projection

# The radius of the closing, which fills vessels and lesions at the pleura up to twice this size.
CLOSING_MM = 8
# The partial volume of lung rises from 0 to 1 over about this range, centred on AERATED_HU.
EDGE_RANGE_HU = 700
# The least partial volume, of 255, of a voxel in the lung mask: over half, so that dense lung is labelled.
MIN_LUNG_PARTIAL_VOLUME = 160
# The std of the Gaussian that takes the coarse grid's steps out of the outline.
OUTLINE_SMOOTHING_MM = 1.8
# A ray that crosses this much of the organs inside the chest wall shows its lung as hidden.
MIN_OCCLUDING_THICKNESS_MM = 30

# The Sobel label

# The pixel size at which the edges are computed, near that of the paper's 256-pixel images.
SOBEL_PIXEL_MM = 1.5
# The edge of the skin, which is as strong as the pleura's, lies within this distance of the outside air.
SOBEL_SKIN_MM = 3
# The paper's authors deleted other areas by hand. Here, all that is further than this from the 3D lungs is deleted.
SOBEL_MAX_DISTANCE_MM = 6
# The std of the Gaussian that joins the edges into a field.
SOBEL_SMOOTHING_MM = 2

# Body size

# The trunk is what a disc of this fraction of its inner radius can reach. No arm or couch is that thick.
TRUNK_RADIUS_FRACTION = 0.55
# A shorter contact with the edge of the field of view does not change the trunk's diameters.
MIN_BODY_CUT_MM = 25

# Quality control

# A lung with less than these fractions of the lung volume is reported as missing, or as small.
MISSING_LUNG_FRACTION = 0.05
SMALL_LUNG_FRACTION = 0.25
# Less lung than this in the scan's last slice, or against open air, is a tip that just touches it.
MAX_CUT_MM2 = 400
# Fluid or misclassified tissue of this fraction of the lung volume is reported.
MAX_FLUID_FRACTION = 0.015
MAX_UNCERTAIN_FRACTION = 0.02
# The same for the frontal field, in which an error of this size costs about 0.01 of DSC.
MAX_UNCERTAIN_FIELD_FRACTION = 0.02
# Lower probabilities occur all around a clear lung, and do not count as uncertain.
NEGLIGIBLE_PROBABILITY = 0.1
