# The package, which this folder of the build holds whole: PYTHONPATH=BUILD/python finds it.
package_dir = python.get_install_dir(pure: false, subdir: 'weir')

# extension_module learned the limited API only in Meson 1.3. The library is linked in, and hidden.
shared_module('_core',
  python_sources,
  gpu_objects,
  objects: weir_objects,
  name_prefix: '',
  name_suffix: 'abi3.so',
  c_args: '-DPy_LIMITED_API=0x030A0000',
  include_directories: public_includes,
  dependencies: [python_dep.partial_dependency(compile_args: true, includes: true), system_deps,
    cuda_dep.partial_dependency(links: true, link_args: true)],
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--version-script=' + python_exports,
  link_depends: python_exports,
  install: true,
  install_dir: package_dir,
  install_tag: 'python-runtime',
)

foreach name : ['__init__.py', '_core.pyi', '_containers.py', '_launch.py', '_libraries.py',
  '_nests.py', '_pickles.py', 'py.typed']
  import('fs').copyfile(name, install: true, install_dir: package_dir,
    install_tag: 'python-runtime')
endforeach
