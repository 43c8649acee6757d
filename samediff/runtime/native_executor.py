from samediff.runtime.numpy_executor import NumpyExecutor

NativeExecutor = NumpyExecutor
