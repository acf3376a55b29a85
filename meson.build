project('weir', 'c',
  version: '0.2.0',
  meson_version: '>=1.0.1',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2', 'default_library=both'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wvla', '-Wstrict-prototypes', language: 'c')
system_deps = [dependency('threads'), dependency('dl'), cc.find_library('m')]

# What the static library of every layer is built with.
layer = {
  'pic': true,
  'gnu_symbol_visibility': 'hidden',
  'implicit_include_directories': false,
}

# Each layer adds to these. `core_libs` hold all that runs on the host. The `gpu_` parts reach a
# real GPU, or report that the build has none; the tests link a simulated GPU in their place.
public_includes = []
core_libs = []
gpu_libs = []
gpu_objects = []

subdir('platform')
subdir('memory')
subdir('kernels')
subdir('framework')

weir_objects = []
foreach part : core_libs + gpu_libs
  weir_objects += part.extract_all_objects(recursive: true)
endforeach

# Worker threads outlive any dlclose, so the library stays mapped (nodelete).
exports = meson.current_source_dir() / 'framework/exports.map'
weir_lib = library('weir',
  gpu_objects,
  objects: weir_objects,
  dependencies: [system_deps, cuda_dep],
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions'],
  link_depends: exports,
  soversion: 1,
  install: true,
)
weir_dep = declare_dependency(link_with: weir_lib, include_directories: public_includes)
meson.override_dependency('weir', weir_dep)
import('pkgconfig').generate(weir_lib,
  description: 'Tensors, and copies between CPU and GPU that need no manual synchronization')

# A parent project gets the library alone.
if meson.is_subproject()
  subdir_done()
endif

if get_option('benchmarks')
  subdir('benchmarks')
endif
if get_option('examples')
  subdir('examples')
endif
subdir('python')
subdir('tests')
