# Finds the toolkit. Meson's own CUDA language would link the shared runtime and libstdc++, so nvcc
# runs in custom targets: `command: nvcc_command + [include flags]`, with a depfile.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
have_cuda = nvcc.found()
cuda_dep = declare_dependency()
cuda_headers_dep = declare_dependency()

if have_cuda
  # nvcc may be a link or a wrapper, so ask it where its toolkit is.
  settings = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: true).stderr()
  cuda_root = settings.split('#$ _HERE_=')[1].split('\n')[0] / '..'
  if settings.contains('#$ TOP=')
    cuda_root = settings.split('#$ TOP=')[1].split('\n')[0]
  endif
  cuda_lib_dirs = [cuda_root / 'lib64', cuda_root / 'lib']
  cuda_headers_dep = declare_dependency(compile_args: ['-isystem', cuda_root / 'include'])
  have_cuda = cc.compiles('''
    #include <cublas_v2.h>
    #include <cuda.h>
    #include <nvtx3/nvToolsExt.h>
    _Static_assert(CUDA_VERSION >= 12050, "the device-wide fence needs CUDA 12.5");''',
    dependencies: cuda_headers_dep, name: 'CUDA Toolkit 12.5 or later, with cuBLAS and NVTX')
  get_option('cuda').require(have_cuda,
    error_message: 'the CUDA Toolkit is older than 12.5, or lacks the cuBLAS or NVTX headers')
endif

if have_cuda
  cudart = cc.find_library('cudart_static', dirs: cuda_lib_dirs)
  cuda_dep = declare_dependency(
    dependencies: [cuda_headers_dep, cudart, cc.find_library('rt'), system_deps])

  nvcc_command = [nvcc, '-c', '@INPUT@', '-o', '@OUTPUT@', '-MD', '-MF', '@DEPFILE@',
    '-std=c++17', '-O3', '-Xfatbin=-compress-all',
    '-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-rtti,-fno-threadsafe-statics']
  if get_option('werror')
    nvcc_command += '-Werror=all-warnings'
  endif
  foreach architecture : get_option('architectures')
    if architecture in ['all-major', 'all', 'native']
      nvcc_command += '-arch=' + architecture
    else
      number = architecture.to_lower().replace('sm_', '').replace('.', '')
      nvcc_command += '-gencode=arch=compute_@0@,code=[sm_@0@,compute_@0@]'.format(number)
    endif
  endforeach
endif

summary('CUDA', have_cuda, bool_yn: true)
