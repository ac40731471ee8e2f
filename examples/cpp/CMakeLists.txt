cmake_minimum_required(VERSION 3.20)
project(detect CXX)

find_package(onnxruntime CONFIG REQUIRED)
find_package(libjpeg-turbo CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(detect detect.cpp)
target_compile_features(detect PRIVATE cxx_std_17)
target_link_libraries(detect PRIVATE onnxruntime::onnxruntime libjpeg-turbo::turbojpeg nlohmann_json::nlohmann_json)

# conda-forge's package keeps the headers in a subfolder, which its target leaves out.
find_path(ORT_HEADERS onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
target_include_directories(detect PRIVATE ${ORT_HEADERS})
# It also needs the C++ library that lies beside it, which may be newer than the compiler's.
target_link_directories(detect PRIVATE $<TARGET_FILE_DIR:onnxruntime::onnxruntime>)
