# Finds the toolkit. Meson's own CUDA language would link the shared runtime and libstdc++, so nvcc
# runs in custom targets: `command: nvcc_command + [include flags]`, with a depfile.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
have_cuda = nvcc.found()
cuda_dep = declare_dependency()
cuda_headers_dep = declare_dependency()
cuda_facts = [] # These macros tell which GPUs the kernels are for, and where the toolkit is.

if have_cuda
  # nvcc may be a link or a wrapper, so ask it where its toolkit is.
  settings = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: true).stderr()
  cuda_root = settings.split('#$ _HERE_=')[1].split('\n')[0] / '..'
  if settings.contains('#$ TOP=')
    cuda_root = settings.split('#$ TOP=')[1].split('\n')[0]
  endif
  cuda_lib_dir = cuda_root / 'lib'
  if import('fs').exists(cuda_root / 'lib64/libcudart_static.a')
    cuda_lib_dir = cuda_root / 'lib64'
  endif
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
  cudart = cc.find_library('cudart_static', dirs: cuda_lib_dir)
  cuda_dep = declare_dependency(
    dependencies: [cuda_headers_dep, cudart, cc.find_library('rt'), system_deps])

  nvcc_command = [nvcc, '-c', '@INPUT@', '-o', '@OUTPUT@', '-MD', '-MF', '@DEPFILE@',
    '-std=c++17', '-O3', '-Xfatbin=-compress-all',
    '-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-rtti,-fno-threadsafe-statics']
  if get_option('werror')
    nvcc_command += '-Werror=all-warnings'
  endif
  targets = []
  foreach architecture : get_option('architectures')
    if architecture in ['all-major', 'all', 'native']
      targets += '-arch=' + architecture
    else
      number = architecture.to_lower().replace('sm_', '').replace('.', '')
      targets += '-gencode=arch=compute_@0@,code=[sm_@0@,compute_@0@]'.format(number)
    endif
  endforeach
  nvcc_command += targets

  settings = run_command(nvcc, '--dryrun', '-c', '-x', 'cu', '/dev/null', targets, check: true)
  architectures = settings.stderr().split('-D__CUDA_ARCH_LIST__=')[1].split(' ')[0]
  cuda_facts = ['-DWEIR_ARCHITECTURES=' + architectures,
    '-DWEIR_TOOLKIT_LIBRARIES="@0@"'.format(cuda_lib_dir)]
endif

summary('CUDA', have_cuda, bool_yn: true)
