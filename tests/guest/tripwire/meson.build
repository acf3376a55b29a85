# In a folder of its own, where only the test that asks for it can find it.
tripwire = shared_library('cuda', 'tripwire.c', soversion: 1)
tripwire_env = environment()
tripwire_env.prepend('LD_LIBRARY_PATH', meson.current_build_dir())
