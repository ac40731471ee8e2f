// Runs a Mask R-CNN in ONNX Runtime. It prints each object and draws its mask. docs/runtimes.md says how to build it.
//
// rcnn-zoo export maskrcnn_resnet18_fpn_lite -o model.onnx
// detect model.onnx photo.jpg drawn.jpg
#include <onnxruntime_cxx_api.h>
#include <turbojpeg.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

const int COLOURS[5][3] = {{255, 56, 56}, {0, 194, 255}, {72, 249, 10}, {203, 56, 255}, {255, 178, 29}};
using Codec = std::unique_ptr<void, decltype(&tjDestroy)>;

struct Image {
  int width = 0, height = 0;
  std::vector<uint8_t> rgb;
};

// Gives the pixels as they are stored, whichever way up the camera was held.
Image read_jpeg(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  Codec codec(tjInitDecompress(), tjDestroy);
  Image image;
  int failed = tjDecompressHeader(codec.get(), bytes.data(), bytes.size(), &image.width, &image.height);
  image.rgb.resize(failed ? 0 : size_t(3) * image.width * image.height);
  if (failed || tjDecompress2(codec.get(), bytes.data(), bytes.size(), image.rgb.data(), 0, 0, 0, TJPF_RGB, 0))
    throw std::runtime_error(path + ": cannot be read as a JPEG file.");
  return image;
}

void write_jpeg(const Image& image, const std::string& path) {
  Codec codec(tjInitCompress(), tjDestroy);
  unsigned long size = tjBufSize(image.width, image.height, TJSAMP_444);
  std::vector<uint8_t> bytes(size);
  uint8_t* start = bytes.data();
  int failed = tjCompress2(codec.get(), image.rgb.data(), image.width, 0, image.height, TJPF_RGB, &start, &size,
                           TJSAMP_444, 95, TJFLAG_NOREALLOC);
  if (failed || !std::ofstream(path, std::ios::binary).write(reinterpret_cast<char*>(start), size).flush())
    throw std::runtime_error(path + ": cannot be written.");
}

// Interpolates a mask at these shares of its width and height.
float probability(const float* mask, int cells, float across, float down) {
  float x = across * cells - 0.5f, y = down * cells - 0.5f, sum = 0;
  for (int line = std::max<int>(std::floor(y), 0); line < std::min<float>(y + 1, cells); line++)
    for (int column = std::max<int>(std::floor(x), 0); column < std::min<float>(x + 1, cells); column++)
      sum += mask[line * cells + column] * (1 - std::abs(x - column)) * (1 - std::abs(y - line));
  return sum;
}

// Tints a mask, which spans its box, and gives its area. docs/export.md has the rule that is exact to the pixel.
int draw_mask(Image& image, const float* mask, int cells, const float* box, const int* colour) {
  int area = 0;
  for (int y = box[1]; y < std::min<float>(box[3], image.height); y++)
    for (int x = box[0]; x < std::min<float>(box[2], image.width); x++) {
      float across = (x + 0.5f - box[0]) / (box[2] - box[0]), down = (y + 0.5f - box[1]) / (box[3] - box[1]);
      if (probability(mask, cells, across, down) <= 0.5f) continue;
      area++;
      uint8_t* pixel = &image.rgb[3 * (size_t(y) * image.width + x)];
      for (int channel = 0; channel < 3; channel++) pixel[channel] = (pixel[channel] + colour[channel]) / 2;
    }
  return area;
}

int main(int count, char** arguments) try {
  if (count != 4) throw std::runtime_error("Usage: detect MODEL.onnx PHOTO.jpg DRAWN.jpg");
  Ort::Env environment;
  Ort::Session session(environment, std::filesystem::path(arguments[1]).c_str(), Ort::SessionOptions());
  Ort::AllocatorWithDefaultOptions allocator;
  auto description = session.GetModelMetadata().LookupCustomMetadataMapAllocated("rcnn_zoo", allocator);
  if (!description) throw std::runtime_error(std::string(arguments[1]) + ": not written by rcnn-zoo.");
  auto about = nlohmann::json::parse(description.get());
  if (about["preset"].value("bgr", false) || about["preset"]["target"] == "edge")
    throw std::runtime_error("This example takes a file that was exported with neither --bgr nor --target edge.");

  Image image = read_jpeg(arguments[2]);
  int64_t shape[] = {1, image.height, image.width, 3};
  auto input = Ort::Value::CreateTensor(allocator.GetInfo(), image.rgb.data(), image.rgb.size(), shape, 4);
  const char* input_names[] = {"images"};
  const char* output_names[] = {"boxes", "scores", "labels", "num_detections", "masks"};
  auto out = session.Run(Ort::RunOptions(), input_names, &input, 1, output_names, 5);

  int cells = out[4].GetTensorTypeAndShapeInfo().GetShape()[3];
  for (int row = 0; row < out[3].GetTensorData<int64_t>()[0]; row++) {
    const float* box = out[0].GetTensorData<float>() + 4 * row;
    float score = out[1].GetTensorData<float>()[row];
    if (score < about["recommended_threshold"].get<float>()) break;
    int area = draw_mask(image, out[4].GetTensorData<float>() + row * cells * cells, cells, box, COLOURS[row % 5]);
    std::cout << about["labels"]["names"][out[2].GetTensorData<int64_t>()[row]].get<std::string>() << '\t' << score;
    for (int side = 0; side < 4; side++) std::cout << '\t' << box[side];
    std::cout << '\t' << area << '\n';
  }
  write_jpeg(image, arguments[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
