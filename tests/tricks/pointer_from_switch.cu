// A jump table picks the pointer, and its cases meet at one call.
#include "steps.cuh"

__global__ void probe(int *out, int n) {
  Step step = opaque(light);
  switch (n) {
    case 0: out[1] = out[30] * 3; break;
    case 1: out[2] = out[31] * 4; break;
    case 2: out[3] = out[32] * 5; break;
    case 3: out[4] = out[33] * 6; step = opaque(heavy); break;
    case 4: out[5] = out[34] * 7; break;
    case 5: out[6] = out[35] * 8; break;
    case 6: out[7] = out[36] * 9; break;
    case 7: out[8] = out[37] * 10; break;
    case 8: out[9] = out[38] * 11; break;
    case 9: out[10] = out[39] * 12; break;
    case 10: out[11] = out[40] * 13; break;
    case 11: out[12] = out[41] * 14; break;
    case 12: out[13] = out[42] * 15; break;
    case 13: out[14] = out[43] * 16; break;
    case 14: out[15] = out[44] * 17; break;
    case 15: out[16] = out[45] * 18; break;
    case 16: out[17] = out[46] * 19; break;
    case 17: out[18] = out[47] * 20; break;
    case 18: out[19] = out[48] * 21; break;
    case 19: out[20] = out[49] * 22; break;
    case 20: out[21] = out[50] * 23; step = opaque(heavy); break;
    case 21: out[22] = out[51] * 24; break;
    case 22: out[23] = out[52] * 25; break;
    case 23: out[24] = out[53] * 26; break;
  }
  *out = step(n);
}
