#pragma once

#include <p11-kit/p11-kit.h>
#include <p11-kit/pkcs11.h>
