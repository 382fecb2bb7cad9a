/* What the writer and the reader of hearth's bundles agree on. The version comes first in the archive. */
#pragma once

/* Raised only when older readers would misread a bundle; they refuse a version above their own. */
#define BUNDLE_VERSION 1
#define BUNDLE_VERSION_MEMBER "hearth-bundle-version"
#define BUNDLE_RECORDING_MEMBER "recording.pb.gz"
